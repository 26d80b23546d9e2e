#pragma once

#include "distributed/shm/roster.hpp"

namespace td::shm {

// The step that all collectives are made of: each rank fills a slot of its own, posts it, waits until all
// have posted, and reads whichever slots it needs.
//
// A rank has two slots and takes them in turn. That needs no acknowledgements: to reach step n + 2 it must
// have seen every rank post n + 1, which each did after it had finished reading n.
class Exchange {
 public:
  static size_t capacityFor(int size);
  static size_t bytesFor(int size) { return 2 * size * (sizeof(Header) + capacityFor(size)); }

  Exchange(std::byte* memory, const Roster& roster, const Membership& members);

  size_t capacity() const { return capacity_; }

  // Starts a step, and returns our slot to fill. All ranks pass the same `bytes`, at most the capacity.
  std::byte* begin(size_t bytes) {
    ++step_;
    dataOffset_ = bytes <= sizeof(Header::smallData) ? offsetof(Header, smallData) : sizeof(Header);
    return slotOf(members_.rank);
  }

  void post(const Signature& signature) {
    Header& header = headerOf(members_.rank);
    header.signature = signature;
    header.posted.publish(step_);
  }

  bool allPostSoon() const;
  void waitForAll(const Call& call) const;

  // Throws, on every rank alike, unless all posted the same signature.
  void checkAgreement() const;

  std::byte* slotOf(int rank) const { return reinterpret_cast<std::byte*>(&headerOf(rank)) + dataOffset_; }

 private:
  // One cache line, so that a small collective costs a single transfer from each peer.
  struct alignas(64) Header {
    Signal posted;
    Signature signature;
    alignas(32) std::byte smallData[32];
  };

  Header& headerOf(int rank) const {
    return *reinterpret_cast<Header*>(memory_ + (2 * rank + step_ % 2) * (sizeof(Header) + capacity_));
  }

  std::byte* const memory_;
  const Roster& roster_;
  const Membership& members_;
  const size_t capacity_;
  std::vector<int> everyone_;
  uint32_t step_ = 0;
  size_t dataOffset_ = 0;
};

}  // namespace td::shm
