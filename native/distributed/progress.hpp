#pragma once

#include <atomic>

#include "distributed/operation.hpp"

namespace td {

// Says what a group is doing, in memory that another thread reads while this one is blocked. The stores are
// plain ones, so they cost a collective nothing that can be measured. lib/rank/progress.ts has the same
// layout.
struct Progress {
  static constexpr int32_t kIdle = -1;

  // Collectives and transfers are counted apart, since all members make the same collectives.
  struct Counter {
    std::atomic<int32_t> finished, kind, peer;

    void countOne() {
      finished.store(finished.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
  };

  // Shows an operation as running for as long as it lives.
  class Running {
   public:
    Running(Progress& progress, const Operation& operation)
        : counter_(operation.isPointToPoint() ? progress.transfers : progress.collectives) {
      counter_.peer.store(operation.peer, std::memory_order_relaxed);
      counter_.kind.store(static_cast<int32_t>(operation.kind), std::memory_order_relaxed);
    }
    Running(const Running&) = delete;
    ~Running() {
      counter_.kind.store(kIdle, std::memory_order_relaxed);
      counter_.countOne();
    }

   private:
    Counter& counter_;
  };

  Counter collectives, transfers;
};

}  // namespace td
