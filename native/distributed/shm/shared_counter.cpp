#include "distributed/shm/shared_counter.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace td::shm {
namespace {

constexpr int kBusySpins = 64;  // about 2 µs
constexpr std::chrono::microseconds kYieldingTime{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

// A peer that is running on another core usually answers within the busy spins. After them we yield, which
// costs little on an idle machine, and with more ranks than cores lets the rank that we wait for run.
bool SharedCounter::spin(uint32_t stale) const {
  for (int i = 0; i < kBusySpins; ++i) {
    relax();
    if (value() != stale) return true;
  }
  const auto until = std::chrono::steady_clock::now() + kYieldingTime;
  do {
    sched_yield();
    if (value() != stale) return true;
  } while (std::chrono::steady_clock::now() < until);
  return false;
}

void SharedCounter::sleep(uint32_t stale, std::chrono::nanoseconds longest) {
  const timespec timeout{longest.count() / 1'000'000'000, longest.count() % 1'000'000'000};
  ++sleepers_;
  syscall(SYS_futex, &value_, FUTEX_WAIT, stale, &timeout);
  --sleepers_;
}

void SharedCounter::wakeSleepers() { syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX); }

}  // namespace td::shm
