#pragma once

#include "distributed/shm/exchange.hpp"

namespace td::shm {

// Turns each collective into steps, one piece at a time. transport.hpp defines the terms.
//
// In a step, each rank that has data to send copies the current piece into its slot. Where its input has a
// share for each rank (scatter, reduceScatter, allToAll), it copies that piece of every share, side by side.
// Each rank that receives then copies or reduces from the peers' slots into its output. A barrier is a step
// with no data.
class Collectives {
 public:
  Collectives(Exchange& exchange, const Membership& members)
      : exchange_(exchange), rank_(members.rank), size_(members.size()), sources_(size_) {}

  // For an allToAll, this only checks that the ranks agree on it. `allToAll` then moves the data.
  void run(const Operation& operation);

  // See Transport::tryRun.
  bool tryRun(const Operation& operation);

  // `largestSplit` is the most elements that any rank sends to any other.
  void allToAll(const Operation& operation, int64_t largestSplit);

 private:
  struct Piece {
    size_t offset;
    size_t bytes;
  };

  size_t largestPiece(const Operation& operation) const;
  void writeSlot(const Operation& operation, Piece piece);
  void readSlots(const Operation& operation, Piece piece);
  void reduceSlots(const Operation& operation, std::byte* output, const std::byte* own, size_t slotOffset,
                   size_t bytes);
  void allReduceByParts(const Operation& operation, Piece piece);

  Exchange& exchange_;
  const int rank_;
  const int size_;
  std::vector<const std::byte*> sources_;
  bool slotWritten_ = false;  // tryRun has posted this step, so run must not post it again
};

}  // namespace td::shm
