#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "distributed/shm/roster.hpp"

namespace td::shm {

// Sends and receives. Each ordered pair of ranks has a ring of cells, through which messages go in fragments.
// All tags share the ring, so a receiver sets aside the fragments that are for another.
class Mailboxes {
 public:
  static size_t bytesFor(int size) { return size_t{1} * size * size * ringBytes(size); }

  Mailboxes(std::byte* memory, const Roster& roster, const Membership& members);

  void send(const Call& call);
  void receive(const Call& call);

 private:
  static constexpr uint32_t kCells = 4;

  struct Counters {
    alignas(64) Signal written;
    alignas(64) Signal read;
  };

  struct alignas(64) Label {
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
    std::map<int, std::deque<Fragment>> setAside;  // by tag
  };

  using Consumer = std::function<void(const Signature& message, std::span<const std::byte> data)>;

  static size_t cellCapacity(int size);
  static size_t ringBytes(int size) {
    return sizeof(Counters) + kCells * (sizeof(Label) + cellCapacity(size));
  }

  Counters& ringOf(int from, int to) const;
  Label& cellOf(Counters& ring, uint32_t index) const;
  void receiveFragment(const Call& call, const Consumer& consume);
  void waitForPeer(Signal& signal, uint32_t stale, const Call& call) const;

  std::byte* const memory_;
  const Roster& roster_;
  const Membership& members_;
  const size_t cellCapacity_;
  std::vector<Peer> peers_;
};

}  // namespace td::shm
