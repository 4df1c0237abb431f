/// \file
/// Times a GPU's streams with CUDA's events.

#include "Runtime/Backends/Cuda/CudaDevice.h"
#include "Runtime/Device/DeviceClock.h"

namespace shoal::runtime {
namespace {

class EventClock final : public DeviceClock {
public:
  EventClock(CudaDevice &device, int64_t marks) : device(device) {
    Current current(device.context);
    events.resize(marks + 1);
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

  void mark(int64_t number, Lane lane) override {
    cuda.cuEventRecord(events[number], lane == Lane::Calls
                                           ? device.communication
                                           : device.compute);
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

std::unique_ptr<DeviceClock> CudaDevice::makeClock(int64_t marks) {
  return std::make_unique<EventClock>(*this, marks);
}

} // namespace shoal::runtime
