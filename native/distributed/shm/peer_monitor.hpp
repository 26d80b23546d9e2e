#pragma once

#include <functional>

#include "distributed/operation.hpp"
#include "distributed/shm/segment.hpp"
#include "distributed/shm/shared_counter.hpp"

namespace td::shm {

// Knows which ranks are still in the group. Every long wait goes through it, so that a rank whose peer is
// gone gets an error in place of a hang. A rank that leaves on purpose writes the reason in its status. One
// that is killed cannot, and is found by Segment::isPresent.
class PeerMonitor {
 public:
  static size_t bytesFor(int size) { return size * sizeof(Status); }

  PeerMonitor(const Segment& segment, std::byte* memory, const Membership& members)
      : segment_(segment), statuses_(reinterpret_cast<Status*>(memory)), members_(members) {}

  struct Wait {
    const Operation& operation;
    const std::vector<int>& needed;             // the ranks without which the call cannot finish
    std::function<std::vector<int>()> missing;  // those that have yet to arrive, for a timeout's message
  };

  // Sleeps until `counter` changes from `stale`. Throws at the deadline, or when a needed rank is gone.
  void sleepOn(SharedCounter& counter, uint32_t stale, const Wait& wait) const;

  void leave(const std::string& reason);
  void checkPresent(const std::vector<int>& ranks) const;

  // Whether this rank has left, or all the others are gone.
  bool isAlone() const {
    for (int rank = 0; rank < members_.size() && !statuses_[members_.rank].left; ++rank) {
      if (rank != members_.rank && findLoss({rank}).empty()) return false;
    }
    return true;
  }

 private:
  struct alignas(64) Status {
    std::atomic<uint32_t> leaving;  // set first, so that only one thread writes `reason`
    std::atomic<uint32_t> left;     // set once `reason` can be read
    char reason[248];
  };

  // Says which of `ranks` is gone and why. Empty if all are present.
  std::string findLoss(const std::vector<int>& ranks) const;

  const Segment& segment_;
  Status* const statuses_;
  const Membership& members_;
};

}  // namespace td::shm
