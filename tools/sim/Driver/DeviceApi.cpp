// The driver's functions for devices, contexts and errors.

#include "Driver/Stream.h"

#include <cstdio>
#include <utility>

using namespace shoal::sim;

namespace {

Device &deviceAt(CUdevice ordinal) {
  if (ordinal < 0 || ordinal >= std::ssize(machine().devices))
    throw Refusal{CUDA_ERROR_INVALID_DEVICE};
  return machine().devices[ordinal];
}

Device *deviceOf(CUcontext context) {
  for (Device &device : machine().devices)
    if (static_cast<void *>(&device) == context)
      return &device;
  if (context)
    throw Refusal{CUDA_ERROR_INVALID_CONTEXT, "the context is unknown"};
  return nullptr;
}

int attributeOf(CUdevice_attribute attribute, const Device &device) {
  int capability = machine().settings.capability;
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return capability / 10;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return capability % 10;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return capability >= 90 ? 132 : 108;
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return 32;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    return 1024;
  case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    return 2048;
  case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    return INT32_MAX;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    return 48 << 10;
  case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
    return device.gpu;
  case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
  case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
  case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    return 1;
  default:
    violation(concat("device attribute ", attribute, " is not simulated"));
  }
}

struct ErrorText {
  CUresult code;
  const char *name, *text;
};

#define SHOAL_ERROR(name, text) {CUDA_##name, "CUDA_" #name, text}
constexpr ErrorText errorTexts[] = {
    SHOAL_ERROR(SUCCESS, "no error"),
    SHOAL_ERROR(ERROR_INVALID_VALUE, "invalid argument"),
    SHOAL_ERROR(ERROR_OUT_OF_MEMORY, "out of memory"),
    SHOAL_ERROR(ERROR_NOT_INITIALIZED, "not initialized"),
    SHOAL_ERROR(ERROR_STUB_LIBRARY, "the driver is a stub library"),
    SHOAL_ERROR(ERROR_NO_DEVICE, "no device is detected"),
    SHOAL_ERROR(ERROR_INVALID_DEVICE, "invalid device ordinal"),
    SHOAL_ERROR(ERROR_INVALID_CONTEXT, "invalid context"),
    SHOAL_ERROR(ERROR_INVALID_PTX, "the PTX does not compile"),
    SHOAL_ERROR(ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is too new"),
    SHOAL_ERROR(ERROR_INVALID_HANDLE, "invalid handle"),
    SHOAL_ERROR(ERROR_ILLEGAL_STATE, "illegal state"),
    SHOAL_ERROR(ERROR_NOT_FOUND, "symbol not found"),
    SHOAL_ERROR(ERROR_NOT_READY, "not ready"),
    SHOAL_ERROR(ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    SHOAL_ERROR(ERROR_CONTEXT_IS_DESTROYED, "the context is destroyed"),
    SHOAL_ERROR(ERROR_LAUNCH_FAILED, "a kernel failed"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed in a capture"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_MERGE, "two captures would merge"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_UNMATCHED, "captured by another stream"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_UNJOINED, "the capture is not joined"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_ISOLATION, "a wait leaves the capture"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_IMPLICIT, "captures the null stream"),
    SHOAL_ERROR(ERROR_CAPTURED_EVENT, "the event is captured"),
    SHOAL_ERROR(ERROR_STREAM_CAPTURE_WRONG_THREAD,
                "captured by another thread"),
    SHOAL_ERROR(ERROR_UNKNOWN, "unknown error"),
};

CUresult describe(CUresult code, const char *ErrorText::*field,
                  const char **result) {
  const ErrorText *found =
      std::ranges::find(errorTexts, code, &ErrorText::code);
  *result = found == std::end(errorTexts) ? nullptr : found->*field;
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuGetErrorName(CUresult code, const char **name) {
  return describe(code, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult code, const char **text) {
  return describe(code, &ErrorText::text, text);
}

CUresult cuDriverGetVersion(int *version) {
  *version = machine().settings.driverVersion;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return driverCall(__func__, [&] {
    requireValue(flags == 0, "no flags");
    if (machine().devices.empty())
      throw Refusal{CUDA_ERROR_NO_DEVICE};
    if (!std::exchange(machine().initialized, true))
      watchExit();
  });
}

CUresult cuDeviceGetCount(int *count) {
  return driverCall(__func__, [&] { *count = machine().devices.size(); });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return driverCall(__func__, [&] { *device = deviceAt(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  return driverCall(__func__, [&] {
    std::snprintf(name, size, "Simulated GPU %d", deviceAt(device).gpu);
  });
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  return driverCall(
      __func__, [&] { *uuid = {{static_cast<char>(deviceAt(device).gpu)}}; });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  return driverCall(__func__,
                    [&] { *value = attributeOf(attribute, deviceAt(device)); });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  return driverCall(__func__, [&] {
    deviceAt(device);
    *bytes = machine().settings.memoryBytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal) {
  return driverCall(__func__, [&] {
    Device &device = deviceAt(ordinal);
    device.retain();
    *context = reinterpret_cast<CUcontext>(&device);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice ordinal) {
  return driverCall(__func__, [&] {
    Device &device = deviceAt(ordinal);
    if (!device.retains)
      throw Refusal{CUDA_ERROR_INVALID_CONTEXT, "the context is not retained"};
    if (--device.retains == 0 && !device.communication.empty())
      violation("wrong teardown order: a context is released before its "
                "communicators are destroyed");
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return driverCall(__func__,
                    [&] { contextStack().back() = deviceOf(context); });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  return driverCall(__func__, [&] {
    *context = reinterpret_cast<CUcontext>(contextStack().back());
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driverCall(__func__,
                    [&] { contextStack().push_back(deviceOf(context)); });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  return driverCall(__func__, [&] {
    std::vector<Device *> &stack = contextStack();
    if (!stack.back())
      throw Refusal{CUDA_ERROR_INVALID_CONTEXT, "no context is current"};
    if (context)
      *context = reinterpret_cast<CUcontext>(stack.back());
    stack.pop_back();
    if (stack.empty())
      stack.push_back(nullptr);
  });
}

CUresult cuCtxGetDevice(CUdevice *device) {
  return driverCall(__func__, [&] { *device = currentDevice().ordinal; });
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  return driverCall(__func__, [&] {
    currentDevice();
    if (least)
      *least = 0;
    if (greatest)
      *greatest = -5;
  });
}

CUresult cuCtxSynchronize() {
  return driverCall(__func__, [&] {
    Device &device = currentDevice();
    for (Capture *capture : machine().captures)
      if (&capture->streams.front()->device == &device)
        capture->refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                        "a stream of the context is being captured");
    OpPtr all = machine().submit(device, device.nullStream->timeline, {},
                                 device.lastOps());
    all->clock.join(device.submitted);
    device.nullStream->end.op = all;
    machine().synchronize(all);
  });
}
