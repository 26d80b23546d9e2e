#pragma once

#include "distributed/shm/exchange.hpp"

namespace td::shm {

// Every collective as steps of the exchange. A message of any size goes through in pieces that fit a slot.
class Collectives {
 public:
  Collectives(Exchange& exchange, const Membership& members)
      : exchange_(exchange), rank_(members.rank), size_(members.size()), sources_(size_) {}

  // Any collective. Of an allToAll, it only compares the signatures.
  void run(const Call& call);
  bool tryRun(const Call& call);
  void allToAll(const Call& call, int64_t largestSplit);

 private:
  // A range of each rank's share of the message, in bytes.
  struct Piece {
    size_t offset;
    size_t bytes;
  };

  size_t largestPiece(const Call& call) const;
  void offer(const Call& call, Piece piece);
  void collect(const Call& call, Piece piece);
  void reduceSlots(const Call& call, std::byte* output, const std::byte* own, size_t slotOffset,
                   size_t bytes);
  void allReduceByParts(const Call& call, Piece piece);

  Exchange& exchange_;
  const int rank_;
  const int size_;
  std::vector<const std::byte*> sources_;
  bool offered_ = false;  // by a tryRun that did not finish
};

}  // namespace td::shm
