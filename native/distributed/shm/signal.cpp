#include "distributed/shm/signal.hpp"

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

// A peer on another core answers within the busy spins. Yielding after them costs little on a free core, and
// on a crowded one gives the processor to the very rank that we wait for.
bool Signal::spin(uint32_t stale) const {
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

void Signal::sleep(uint32_t stale, std::chrono::nanoseconds longest) {
  const timespec timeout{longest.count() / 1'000'000'000, longest.count() % 1'000'000'000};
  ++sleepers_;
  syscall(SYS_futex, &value_, FUTEX_WAIT, stale, &timeout);
  --sleepers_;
}

void Signal::wakeSleepers() { syscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX); }

}  // namespace td::shm
