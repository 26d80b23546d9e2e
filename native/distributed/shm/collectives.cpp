#include "distributed/shm/collectives.hpp"

#include <algorithm>
#include <utility>

#include "distributed/reduce.hpp"
#include "distributed/shm/copy.hpp"

namespace td::shm {
namespace {

// Up to this size, waiting for the peers costs more than copying does, so fewer steps beat fewer bytes.
constexpr size_t kSmallBytes = 4 << 10;
// A part is reduced in blocks of this size, so that each is still in the L1 cache when it is copied to the
// peers.
constexpr size_t kBlockBytes = 4 << 10;

bool inputHasSharePerRank(Kind kind) {
  return kind == Kind::Scatter || kind == Kind::ReduceScatter || kind == Kind::AllToAll;
}

}  // namespace

size_t Collectives::largestPiece(const Operation& operation) const {
  return exchange_.capacity() / (inputHasSharePerRank(operation.kind) ? size_ : 1);
}

void Collectives::run(const Operation& operation) {
  const size_t total = operation.bytes();
  const bool byParts = operation.kind == Kind::AllReduce && total > kSmallBytes;
  size_t offset = 0;
  do {
    const Piece piece{offset, std::min(largestPiece(operation), total - offset)};
    if (byParts) {
      allReduceByParts(operation, piece);
    } else {
      if (!std::exchange(slotWritten_, false)) writeSlot(operation, piece);
      exchange_.waitForAll(operation);
      readSlots(operation, piece);
    }
    offset += piece.bytes;
  } while (offset < total);
}

bool Collectives::tryRun(const Operation& operation) {
  const Piece whole{0, operation.bytes()};
  if (operation.kind == Kind::AllToAll || whole.bytes > std::min(kSmallBytes, largestPiece(operation)))
    return false;
  writeSlot(operation, whole);
  slotWritten_ = !exchange_.allPostSoon();
  if (!slotWritten_) readSlots(operation, whole);
  return !slotWritten_;
}

// The first half of a step: copies this piece of our input into our slot, and posts it.
void Collectives::writeSlot(const Operation& operation, Piece piece) {
  const bool perRank = inputHasSharePerRank(operation.kind);
  std::byte* slot = exchange_.begin(perRank ? piece.bytes * size_ : piece.bytes);
  const bool isRoot = rank_ == operation.peer;
  const bool onlyRootSends = operation.kind == Kind::Broadcast || operation.kind == Kind::Scatter;
  const bool onlyRootReceives = operation.kind == Kind::Reduce || operation.kind == Kind::Gather;
  const bool sends = onlyRootSends ? isRoot : !(onlyRootReceives && isRoot);

  if (sends && !perRank) copyForPeer(slot, operation.input.data() + piece.offset, piece.bytes);
  for (int to = 0; sends && perRank && to < size_; ++to) {
    if (to != rank_)
      copyForPeer(slot + to * piece.bytes, operation.input.data() + to * operation.bytes() + piece.offset,
                  piece.bytes);
  }
  exchange_.post(operation);
}

// The second half of a step: fills this piece of our output from the peers' slots. Our own data is read from
// the input, since writeSlot skips what no peer needs.
void Collectives::readSlots(const Operation& operation, Piece piece) {
  exchange_.checkAgreement();
  const bool isRoot = rank_ == operation.peer;
  if (piece.bytes == 0 || (!isRoot && (operation.kind == Kind::Reduce || operation.kind == Kind::Gather)))
    return;

  const size_t share = inputHasSharePerRank(operation.kind) ? rank_ : 0;
  const auto own = [&] { return operation.input.data() + share * operation.bytes() + piece.offset; };
  const auto from = [&](int rank) {
    return rank == rank_ ? own() : exchange_.slotOf(rank) + share * piece.bytes;
  };
  std::byte* output = operation.output.data() + piece.offset;

  if (operation.reduces()) {
    reduceSlots(operation, output, own(), share * piece.bytes, piece.bytes);
  } else if (operation.kind == Kind::AllGather || operation.kind == Kind::Gather) {
    for (int rank = 0; rank < size_; ++rank)
      copyBytes(output + rank * operation.bytes(), from(rank), piece.bytes);
  } else if (operation.kind == Kind::Scatter || !isRoot) {
    copyBytes(output, from(operation.peer), piece.bytes);
  }
}

void Collectives::reduceSlots(const Operation& operation, std::byte* output, const std::byte* own,
                              size_t slotOffset, size_t bytes) {
  for (int rank = 0; rank < size_; ++rank)
    sources_[rank] = rank == rank_ ? own : exchange_.slotOf(rank) + slotOffset;
  reduce(operation, output, sources_, bytes);
}

// A reduce-scatter and then an all-gather, in two steps. If every rank reduced the whole piece, each would
// read all the slots in full. Instead the piece is cut into one part for each rank, on cache-line boundaries:
//
//   1. Rank r copies every part but part r into its slot, and posts it.
//   2. It reduces part r from all the slots and its own data, and writes the result over part r of each
//      peer's slot. It then posts a step with no data, to say that it has done so.
//   3. Once all have, its own slot holds the results of the other parts, which it copies to its output.
//
// Writing a result where its input was just read means that each cache line moves to the reducing core once
// and back once, and carries data both ways.
void Collectives::allReduceByParts(const Operation& operation, Piece piece) {
  const size_t partBytes = (piece.bytes + 64 * size_ - 1) / (64 * size_) * 64;
  const size_t start = std::min(rank_ * partBytes, piece.bytes);
  const size_t end = std::min(start + partBytes, piece.bytes);
  const auto copyOtherParts = [&](std::byte* to, const std::byte* from) {
    copyBytes(to, from, start);
    copyBytes(to + end, from + end, piece.bytes - end);
  };
  std::byte* data = operation.output.data() + piece.offset;
  std::byte* slot = exchange_.begin(piece.bytes);

  copyOtherParts(slot, data);
  exchange_.post(operation);
  exchange_.waitForAll(operation);
  exchange_.checkAgreement();
  for (size_t at = start; at < end; at += kBlockBytes) {
    const size_t bytes = std::min(kBlockBytes, end - at);
    reduceSlots(operation, data + at, data + at, at, bytes);
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_) copyBytes(exchange_.slotOf(rank) + at, data + at, bytes);
    }
  }

  exchange_.begin(0);
  exchange_.post(operation);
  exchange_.waitForAll(operation);
  copyOtherParts(data, slot);
}

// The shares of an allToAll differ in length, and every rank must take the same number of steps: as many as
// the longest share needs. In each, the piece for rank r is at r * stride in the sender's slot.
void Collectives::allToAll(const Operation& operation, int64_t largestSplit) {
  const size_t elementBytes = c10::elementSize(operation.dtype);
  const size_t longest = largestSplit * elementBytes;
  const size_t stride = std::min(largestPiece(operation), longest);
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
    forEachShare(operation.input, operation.inputSplits, [&](int to, std::byte* data, size_t bytes) {
      copyForPeer(slot + to * stride, data, bytes);
    });
    exchange_.post(operation);
    exchange_.waitForAll(operation);
    forEachShare(operation.output, operation.outputSplits, [&](int from, std::byte* data, size_t bytes) {
      copyBytes(data, exchange_.slotOf(from) + rank_ * stride, bytes);
    });
  }
}

}  // namespace td::shm
