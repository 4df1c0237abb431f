#include "Cpu/Matmul.h"
#include "Device.h"

#include "shoal/Runtime/Error.h"
#include "shoal/Runtime/Session.h"

#include <sys/sysinfo.h>
#include <xmmintrin.h>

namespace shoal::runtime {
namespace {

class CpuDevice final : public Device {
public:
  explicit CpuDevice(int64_t poolBytes) : memory(poolBytes) {}

  /// Replicas must round alike, whatever the host program did to its threads:
  /// to nearest, with subnormals and without traps.
  void attach() override {
    hostFloatMode = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
  }
  void detach() noexcept override { _mm_setcsr(hostFloatMode); }

  void *stream() override { return nullptr; }
  void *pool() override { return memory.data(); }
  void matmul(const ShoalMatmul &matmul, const void *a, const void *b,
              void *c) override {
    multiply(matmul, a, b, c);
  }

private:
  Buffer memory;
  Matmul multiply;
  unsigned hostFloatMode = 0;
};

int64_t machineBytes() {
  struct sysinfo info{};
  sysinfo(&info);
  return (info.totalram + info.totalswap) * info.mem_unit;
}

} // namespace

std::vector<std::unique_ptr<Device>> createCpuDevices(int64_t replicas,
                                                      int64_t poolBytes) {
  // Linux would grant each pool alone, and kill the process when they fill.
  if (int64_t limit = machineBytes(); poolBytes > limit / replicas)
    fail("expected pools that fit in this machine's ", limit,
         " bytes of memory, but found ", replicas, " of ", poolBytes, " bytes");
  std::vector<std::unique_ptr<Device>> devices(replicas);
  for (std::unique_ptr<Device> &device : devices)
    device = std::make_unique<CpuDevice>(poolBytes);
  return devices;
}

} // namespace shoal::runtime
