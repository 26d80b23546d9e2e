#include "distributed/shm/collectives.hpp"

#include <algorithm>
#include <utility>

#include "distributed/reduce.hpp"
#include "distributed/shm/copy.hpp"

namespace td::shm {
namespace {

// Up to here, a step's cost is its latency, not its bytes.
constexpr size_t kSmallBytes = 4 << 10;
constexpr size_t kBlockBytes = 4 << 10;  // still in the first-level cache when it is copied on

// In these, a slot holds a separate piece for each rank.
bool dealsOut(Kind kind) {
  return kind == Kind::Scatter || kind == Kind::ReduceScatter || kind == Kind::AllToAll;
}

}  // namespace

size_t Collectives::largestPiece(const Call& call) const {
  return exchange_.capacity() / (dealsOut(call.kind) ? size_ : 1);
}

void Collectives::run(const Call& call) {
  const size_t total = call.bytes();
  const bool byParts = call.kind == Kind::AllReduce && total > kSmallBytes;
  size_t offset = 0;
  do {
    const Piece piece{offset, std::min(largestPiece(call), total - offset)};
    if (byParts) {
      allReduceByParts(call, piece);
    } else {
      if (!std::exchange(offered_, false)) offer(call, piece);
      exchange_.waitForAll(call);
      collect(call, piece);
    }
    offset += piece.bytes;
  } while (offset < total);
}

bool Collectives::tryRun(const Call& call) {
  const Piece whole{0, call.bytes()};
  if (call.kind == Kind::AllToAll || whole.bytes > std::min(kSmallBytes, largestPiece(call))) return false;
  offer(call, whole);
  offered_ = !exchange_.allPostSoon();
  if (!offered_) collect(call, whole);
  return !offered_;
}

// Posts what the others need from us.
void Collectives::offer(const Call& call, Piece piece) {
  const bool dealing = dealsOut(call.kind);
  std::byte* slot = exchange_.begin(dealing ? piece.bytes * size_ : piece.bytes);
  const bool isRoot = rank_ == call.peer;
  const bool onlyRootGives = call.kind == Kind::Broadcast || call.kind == Kind::Scatter;
  const bool onlyRootTakes = call.kind == Kind::Reduce || call.kind == Kind::Gather;
  const bool gives = onlyRootGives ? isRoot : !(onlyRootTakes && isRoot);

  if (gives && !dealing) copyForPeer(slot, call.input.data() + piece.offset, piece.bytes);
  for (int to = 0; gives && dealing && to < size_; ++to) {
    if (to != rank_)
      copyForPeer(slot + to * piece.bytes, call.input.data() + to * call.bytes() + piece.offset, piece.bytes);
  }
  exchange_.post(call);
}

// Takes what we need from the others' slots. Our own contribution comes straight from the input.
void Collectives::collect(const Call& call, Piece piece) {
  exchange_.checkAgreement();
  const bool isRoot = rank_ == call.peer;
  if (piece.bytes == 0 || (!isRoot && (call.kind == Kind::Reduce || call.kind == Kind::Gather))) return;

  const size_t share = dealsOut(call.kind) ? rank_ : 0;
  const auto own = [&] { return call.input.data() + share * call.bytes() + piece.offset; };
  const auto from = [&](int rank) {
    return rank == rank_ ? own() : exchange_.slotOf(rank) + share * piece.bytes;
  };
  std::byte* output = call.output.data() + piece.offset;

  if (call.reduces()) {
    reduceSlots(call, output, own(), share * piece.bytes, piece.bytes);
  } else if (call.kind == Kind::AllGather || call.kind == Kind::Gather) {
    for (int rank = 0; rank < size_; ++rank) copyBytes(output + rank * call.bytes(), from(rank), piece.bytes);
  } else if (call.kind == Kind::Scatter || !isRoot) {
    copyBytes(output, from(call.peer), piece.bytes);
  }
}

void Collectives::reduceSlots(const Call& call, std::byte* output, const std::byte* own, size_t slotOffset,
                              size_t bytes) {
  for (int rank = 0; rank < size_; ++rank)
    sources_[rank] = rank == rank_ ? own : exchange_.slotOf(rank) + slotOffset;
  reduce(call, output, sources_, bytes);
}

// If every rank reduced every slot, each would read `size` times the message. Here each reduces one part, and
// writes the result over what it has just read from each peer. That takes a second step, but a cache line
// makes one trip out and one back, carrying data both ways, and never has to be taken from a peer that has
// finished with it.
void Collectives::allReduceByParts(const Call& call, Piece piece) {
  const size_t partBytes = (piece.bytes + 64 * size_ - 1) / (64 * size_) * 64;
  const size_t start = std::min(rank_ * partBytes, piece.bytes);
  const size_t end = std::min(start + partBytes, piece.bytes);
  const auto copyOtherParts = [&](std::byte* to, const std::byte* from) {
    copyBytes(to, from, start);
    copyBytes(to + end, from + end, piece.bytes - end);
  };
  std::byte* data = call.output.data() + piece.offset;
  std::byte* slot = exchange_.begin(piece.bytes);

  copyOtherParts(slot, data);
  exchange_.post(call);
  exchange_.waitForAll(call);
  exchange_.checkAgreement();
  for (size_t at = start; at < end; at += kBlockBytes) {
    const size_t bytes = std::min(kBlockBytes, end - at);
    reduceSlots(call, data + at, data + at, at, bytes);
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) copyBytes(exchange_.slotOf(rank) + at, data + at, bytes);
    }
  }

  exchange_.begin(0);
  exchange_.post(call);
  exchange_.waitForAll(call);
  copyOtherParts(data, slot);
}

// Shares differ in length, so all ranks take as many steps as the longest needs.
void Collectives::allToAll(const Call& call, int64_t largestSplit) {
  const size_t elementBytes = c10::elementSize(call.dtype);
  const size_t longest = largestSplit * elementBytes;
  const size_t stride = std::min(largestPiece(call), longest);
  for (size_t offset = 0; offset < longest; offset += stride) {
    const auto forEachShare = [&](Bytes buffer, const std::vector<int64_t>& splits, auto transfer) {
      std::byte* share = buffer.data();
      for (int rank = 0; rank < size_; ++rank) {
        const size_t bytes = splits[rank] * elementBytes;
        if (offset < bytes) transfer(rank, share + offset, std::min(stride, bytes - offset));
        share += bytes;
      }
    };
    std::byte* slot = exchange_.begin(stride * size_);
    forEachShare(call.input, call.inputSplits, [&](int to, std::byte* data, size_t bytes) {
      copyForPeer(slot + to * stride, data, bytes);
    });
    exchange_.post(call);
    exchange_.waitForAll(call);
    forEachShare(call.output, call.outputSplits, [&](int from, std::byte* data, size_t bytes) {
      copyBytes(data, exchange_.slotOf(from) + rank_ * stride, bytes);
    });
  }
}

}  // namespace td::shm
