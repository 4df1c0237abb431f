#include "Support/Waiting.h"

#include "Support/Host.h"

#include <algorithm>
#include <climits>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace shoal::runtime {

Spinner::Spinner(int64_t threads)
    : enabled(threads <= static_cast<int64_t>(findAffinity().count())) {}

void Futex::sleepIf(uint32_t value, Seconds limit) {
  double seconds = std::clamp(limit.count(), 0.0, 1e6);
  auto whole = static_cast<time_t>(seconds);
  timespec time{whole, static_cast<long>((seconds - whole) * 1e9)};
  syscall(SYS_futex, this, FUTEX_WAIT_PRIVATE, value, &time, nullptr, 0);
}

void Futex::wakeAll() {
  syscall(SYS_futex, this, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

} // namespace shoal::runtime
