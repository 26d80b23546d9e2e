#pragma once

#include <functional>

#include "distributed/call.hpp"
#include "distributed/shm/segment.hpp"
#include "distributed/shm/signal.hpp"

namespace td::shm {

// Which ranks are still there, and all waiting that must end when one is not.
class Roster {
 public:
  static size_t bytesFor(int size) { return size * sizeof(Entry); }

  Roster(const Segment& segment, std::byte* memory, const Membership& members)
      : segment_(segment), entries_(reinterpret_cast<Entry*>(memory)), members_(members) {}

  struct Wait {
    const Call& call;
    const std::vector<int>& needed;             // the ranks without which the call cannot finish
    std::function<std::vector<int>()> missing;  // those of them that have yet to do their part
  };

  // Sleeps until `signal` changes from `stale`. Throws at the deadline, or when a needed rank is gone.
  void sleepOn(Signal& signal, uint32_t stale, const Wait& wait) const;

  void leave(const std::string& reason);
  void checkPresent(const std::vector<int>& ranks) const;

 private:
  struct alignas(64) Entry {
    std::atomic<uint32_t> leaving;
    std::atomic<uint32_t> left;
    char reason[248];
  };

  // Why one of `ranks` is gone, or nothing.
  std::string findLoss(const std::vector<int>& ranks) const;

  const Segment& segment_;
  Entry* const entries_;
  const Membership& members_;
};

}  // namespace td::shm
