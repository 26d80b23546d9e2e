#include "distributed/shm/mailboxes.hpp"

#include <algorithm>

#include "distributed/agreement.hpp"
#include "distributed/shm/copy.hpp"

namespace td::shm {
namespace {

constexpr size_t kLargestCell = 64 << 10;
constexpr size_t kAllCells = 16 << 20;

}  // namespace

size_t Mailboxes::cellCapacity(int size) {
  return std::clamp<size_t>(kAllCells / kCells / size / size / 64 * 64, 64, kLargestCell);
}

Mailboxes::Mailboxes(std::byte* memory, const Roster& roster, const Membership& members)
    : memory_(memory),
      roster_(roster),
      members_(members),
      cellCapacity_(cellCapacity(members.size())),
      peers_(members.size()) {}

Mailboxes::Counters& Mailboxes::ringOf(int from, int to) const {
  const int size = members_.size();
  return *reinterpret_cast<Counters*>(memory_ + (size_t{1} * from * size + to) * ringBytes(size));
}

// A cell's data follows its label.
Mailboxes::Label& Mailboxes::cellOf(Counters& ring, uint32_t index) const {
  auto* cells = reinterpret_cast<std::byte*>(&ring + 1);
  return *reinterpret_cast<Label*>(cells + index % kCells * (sizeof(Label) + cellCapacity_));
}

void Mailboxes::waitForPeer(Signal& signal, uint32_t stale, const Call& call) const {
  if (signal.changesSoon(stale)) return;
  const std::vector peer{call.peer};
  roster_.sleepOn(signal, stale, {call, peer, [&] { return peer; }});
}

void Mailboxes::send(const Call& call) {
  Counters& ring = ringOf(members_.rank, call.peer);
  Bytes rest = call.input;
  do {
    std::lock_guard lock(peers_[call.peer].sending);
    const uint32_t index = ring.written.value();
    waitForPeer(ring.read, /*stale=*/index - kCells, call);  // while the ring is full
    const auto bytes = static_cast<uint32_t>(std::min(cellCapacity_, rest.size()));
    Label& cell = cellOf(ring, index) = {call, call.tag, bytes};
    copyForPeer(reinterpret_cast<std::byte*>(&cell + 1), rest.data(), bytes);
    ring.written.publish(index + 1);
    rest = rest.subspan(bytes);
  } while (!rest.empty());
}

void Mailboxes::receive(const Call& call) {
  Signature sent{};
  size_t received = 0;
  do {
    receiveFragment(call, [&](const Signature& message, std::span<const std::byte> data) {
      sent = message;
      if (sent.dtype == call.dtype && sent.count == call.count)
        std::ranges::copy(data, call.output.data() + received);
      received += data.size();
    });
  } while (received < sent.bytes());
  checkMessage(sent, call, members_);
}

void Mailboxes::receiveFragment(const Call& call, const Consumer& consume) {
  Counters& ring = ringOf(call.peer, members_.rank);
  Peer& peer = peers_[call.peer];
  for (;;) {
    std::unique_lock lock(peer.receiving);
    if (const auto waiting = peer.setAside.find(call.tag); waiting != peer.setAside.end()) {
      auto& fragments = waiting->second;
      consume(fragments.front().message, fragments.front().data);
      fragments.pop_front();
      if (fragments.empty()) peer.setAside.erase(waiting);
      return;
    }

    const uint32_t index = ring.read.value();
    if (ring.written.value() == index) {
      lock.unlock();
      waitForPeer(ring.written, index, call);
      continue;
    }

    const Label& cell = cellOf(ring, index);
    const std::span data(reinterpret_cast<const std::byte*>(&cell + 1), cell.bytes);
    const bool ours = cell.tag == call.tag;
    if (ours) {
      consume(cell.message, data);
    } else {
      peer.setAside[cell.tag].push_back({cell.message, {data.begin(), data.end()}});
    }
    ring.read.publish(index + 1);
    if (ours) return;
  }
}

}  // namespace td::shm
