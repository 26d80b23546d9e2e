#pragma once

#include "distributed/shm/peer_monitor.hpp"

namespace td::shm {

// The slots, and the steps that go through them: `begin`, fill the slot, `post`, `waitForAll`, read `slotOf`.
// transport.hpp defines the terms.
//
// A rank has two slots, one for even steps and one for odd. So it never has to ask whether a slot is free:
// before it reuses the slot of step n in step n + 2, it has seen every rank post step n + 1, and each rank
// posts that only after it has finished reading step n.
class Exchange {
 public:
  static size_t capacityFor(int size);
  static size_t bytesFor(int size) { return 2 * size * (sizeof(Header) + capacityFor(size)); }

  Exchange(std::byte* memory, const PeerMonitor& monitor, const Membership& members);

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

  // Whether every rank posts this step within a short spin. It never sleeps.
  bool allPostSoon() const;
  void waitForAll(const Operation& operation) const;

  // Throws, on every rank alike, unless all posted the same signature.
  void checkAgreement() const;

  std::byte* slotOf(int rank) const { return reinterpret_cast<std::byte*>(&headerOf(rank)) + dataOffset_; }

 private:
  // Comes before each slot. Data of up to 32 bytes goes in the header itself, so that a small collective
  // reads one cache line from each peer.
  struct alignas(64) Header {
    SharedCounter posted;  // the number of the last step posted in this slot
    Signature signature;
    alignas(32) std::byte smallData[32];
  };

  Header& headerOf(int rank) const {
    return *reinterpret_cast<Header*>(memory_ + (2 * rank + step_ % 2) * (sizeof(Header) + capacity_));
  }

  std::byte* const memory_;
  const PeerMonitor& monitor_;
  const Membership& members_;
  const size_t capacity_;
  std::vector<int> everyone_;
  uint32_t step_ = 0;
  size_t dataOffset_ = 0;
};

}  // namespace td::shm
