#include "distributed/shm/point_to_point.hpp"

#include <algorithm>

#include "distributed/agreement.hpp"
#include "distributed/shm/copy.hpp"

namespace td::shm {
namespace {

constexpr size_t kLargestCell = 64 << 10;
constexpr size_t kAllCells = 16 << 20;

}  // namespace

size_t PointToPoint::cellCapacity(int size) {
  return std::clamp<size_t>(kAllCells / kCells / size / size / 64 * 64, 64, kLargestCell);
}

PointToPoint::PointToPoint(std::byte* memory, const PeerMonitor& monitor, const Membership& members)
    : memory_(memory),
      monitor_(monitor),
      members_(members),
      cellCapacity_(cellCapacity(members.size())),
      peers_(members.size()) {}

PointToPoint::Counters& PointToPoint::ringOf(int from, int to) const {
  const int size = members_.size();
  return *reinterpret_cast<Counters*>(memory_ + (size_t{1} * from * size + to) * ringBytes(size));
}

// A cell's data follows its header.
PointToPoint::CellHeader& PointToPoint::cellOf(Counters& ring, uint32_t index) const {
  auto* cells = reinterpret_cast<std::byte*>(&ring + 1);
  return *reinterpret_cast<CellHeader*>(cells + index % kCells * (sizeof(CellHeader) + cellCapacity_));
}

void PointToPoint::waitForPeer(SharedCounter& counter, uint32_t stale, const Operation& operation) const {
  if (counter.changesSoon(stale)) return;
  const std::vector peer{operation.peer};
  monitor_.sleepOn(counter, stale, {operation, peer, [&] { return peer; }});
}

void PointToPoint::send(const Operation& operation) {
  Counters& ring = ringOf(members_.rank, operation.peer);
  Bytes rest = operation.input;
  do {
    std::lock_guard lock(peers_[operation.peer].sending);
    const uint32_t index = ring.written.value();
    waitForPeer(ring.read, /*stale=*/index - kCells, operation);  // while the ring is full
    const auto bytes = static_cast<uint32_t>(std::min(cellCapacity_, rest.size()));
    CellHeader& cell = cellOf(ring, index) = {operation, operation.tag, bytes};
    copyForPeer(reinterpret_cast<std::byte*>(&cell + 1), rest.data(), bytes);
    ring.written.publish(index + 1);
    rest = rest.subspan(bytes);
  } while (!rest.empty());
}

void PointToPoint::receive(const Operation& operation) {
  Signature sent{};
  size_t received = 0;
  do {
    receiveFragment(operation, [&](const Signature& message, std::span<const std::byte> data) {
      sent = message;
      if (sent.dtype == operation.dtype && sent.count == operation.count)
        std::ranges::copy(data, operation.output.data() + received);
      received += data.size();
    });
  } while (received < sent.bytes());
  checkMessage(sent, operation, members_);
}

bool PointToPoint::hasMessage(int rank, int tag) {
  Counters& ring = ringOf(rank, members_.rank);
  Peer& peer = peers_[rank];
  const std::lock_guard lock(peer.receiving);
  while (!peer.unclaimed.contains(tag)) {
    const uint32_t index = ring.read.value();
    if (ring.written.value() == index) return false;
    const CellHeader& cell = cellOf(ring, index);
    if (cell.tag == tag) break;
    const auto* data = reinterpret_cast<const std::byte*>(&cell + 1);
    peer.unclaimed[cell.tag].push_back({cell.message, {data, data + cell.bytes}});
    ring.read.publish(index + 1);
  }
  return true;
}

void PointToPoint::receiveFragment(const Operation& operation, const Consumer& consume) {
  Counters& ring = ringOf(operation.peer, members_.rank);
  Peer& peer = peers_[operation.peer];
  for (;;) {
    std::unique_lock lock(peer.receiving);
    if (const auto waiting = peer.unclaimed.find(operation.tag); waiting != peer.unclaimed.end()) {
      auto& fragments = waiting->second;
      consume(fragments.front().message, fragments.front().data);
      fragments.pop_front();
      if (fragments.empty()) peer.unclaimed.erase(waiting);
      return;
    }

    const uint32_t index = ring.read.value();
    if (ring.written.value() == index) {
      lock.unlock();
      waitForPeer(ring.written, index, operation);
      continue;
    }

    const CellHeader& cell = cellOf(ring, index);
    const std::span data(reinterpret_cast<const std::byte*>(&cell + 1), cell.bytes);
    const bool ours = cell.tag == operation.tag;
    if (ours) {
      consume(cell.message, data);
    } else {
      peer.unclaimed[cell.tag].push_back({cell.message, {data.begin(), data.end()}});
    }
    ring.read.publish(index + 1);
    if (ours) return;
  }
}

}  // namespace td::shm
