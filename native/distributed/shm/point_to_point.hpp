#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "distributed/shm/peer_monitor.hpp"

namespace td::shm {

// send and recv, which involve only two ranks and so do not use the collectives' slots.
//
//   ring       A queue in the segment from one rank to one other: two counters and four cells.
//   cell       A buffer of a ring, of up to 64 KiB, after a header that has the message's signature and tag.
//   fragment   The range of a message that goes in one cell.
//
// The sender fills the next cell and advances `written`, and waits when it is four cells ahead. The receiver
// copies a cell out and advances `read`. All tags share the ring, so a recv that finds another tag's fragment
// moves it to this process's own memory, where the recv for that tag will look first.
class PointToPoint {
 public:
  static size_t bytesFor(int size) { return size_t{1} * size * size * ringBytes(size); }

  PointToPoint(std::byte* memory, const PeerMonitor& monitor, const Membership& members);

  void send(const Operation& operation);
  void receive(const Operation& operation);

  // Whether a message has begun to arrive. It does not wait. No receive from `rank` with `tag` may be
  // running.
  bool hasMessage(int rank, int tag);

 private:
  static constexpr uint32_t kCells = 4;

  struct Counters {
    alignas(64) SharedCounter written;
    alignas(64) SharedCounter read;
  };

  struct alignas(64) CellHeader {
    Signature message;
    int tag;
    uint32_t bytes;
  };

  struct Fragment {
    Signature message;
    std::vector<std::byte> data;
  };

  struct Peer {
    std::mutex sending;
    std::mutex receiving;
    std::map<int, std::deque<Fragment>> unclaimed;  // by tag: read from the ring, but not yet received
  };

  using Consumer = std::function<void(const Signature& message, std::span<const std::byte> data)>;

  static size_t cellCapacity(int size);
  static size_t ringBytes(int size) {
    return sizeof(Counters) + kCells * (sizeof(CellHeader) + cellCapacity(size));
  }

  Counters& ringOf(int from, int to) const;
  CellHeader& cellOf(Counters& ring, uint32_t index) const;
  void receiveFragment(const Operation& operation, const Consumer& consume);
  void waitForPeer(SharedCounter& counter, uint32_t stale, const Operation& operation) const;

  std::byte* const memory_;
  const PeerMonitor& monitor_;
  const Membership& members_;
  const size_t cellCapacity_;
  std::vector<Peer> peers_;
};

}  // namespace td::shm
