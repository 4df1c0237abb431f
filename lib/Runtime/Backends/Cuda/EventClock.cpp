/// \file
/// Times a GPU's streams with CUDA's events.

#include "Runtime/Backends/Cuda/CudaDevice.h"

namespace shoal::runtime {
namespace {

class EventClock final : public DeviceClock {
public:
  EventClock(CudaDevice &device, int64_t count) : device(device) {
    Current current(device.context);
    events.resize(count + 1);
    for (CUevent &event : events) {
      cuda.cuEventCreate(&event, CU_EVENT_DEFAULT);
      device.context.own(event, cuda.cuEventDestroy);
    }
  }

  void start() override {
    Current current(device.context);
    cuda.cuEventRecord(events.back(), device.compute);
    cuda.cuStreamSynchronize(device.compute);
  }

  void record(int64_t number, bool behindCalls) override {
    cuda.cuEventRecord(events[number],
                       behindCalls ? device.communication : device.compute);
  }

  double read(int64_t number) const override {
    Current current(device.context);
    float milliseconds = 0;
    cuda.cuEventSynchronize(events[number]);
    cuda.cuEventElapsedTime(&milliseconds, events.back(), events[number]);
    return milliseconds * 1e3;
  }

private:
  const Driver &cuda = driver();
  CudaDevice &device;
  /// The last is the start.
  std::vector<CUevent> events;
};

} // namespace

std::unique_ptr<DeviceClock> CudaDevice::makeClock(int64_t count) {
  return std::make_unique<EventClock>(*this, count);
}

} // namespace shoal::runtime
