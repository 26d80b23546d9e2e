#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace td::shm {

// A counter in shared memory that one rank advances and others wait on.
class SharedCounter {
 public:
  uint32_t value() const { return value_.load(std::memory_order_acquire); }

  void publish(uint32_t value) {
    // The store and the load are sequentially consistent, so no wake-up is lost: either a thread that is
    // about to sleep sees the new value, or we see that thread in `sleepers_`.
    value_.store(value);
    if (sleepers_.load() > 0) wakeSleepers();
  }

  // Watches for a change from `stale` for up to 200 µs, without sleeping.
  bool changesSoon(uint32_t stale) const { return value() != stale || spin(stale); }

  // Sleeps until a change from `stale`, or for `longest`.
  void sleep(uint32_t stale, std::chrono::nanoseconds longest);

 private:
  bool spin(uint32_t stale) const;
  void wakeSleepers();

  std::atomic<uint32_t> value_;
  std::atomic<uint32_t> sleepers_;
};

}  // namespace td::shm
