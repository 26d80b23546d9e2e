#include "distributed/shm/collectives.hpp"

#include <algorithm>
#include <utility>

#include "distributed/reduce.hpp"

namespace td::shm {
namespace {

// Up to here, a step's cost is its latency, not its bytes.
constexpr size_t kSmallBytes = 16 << 10;

// In these, a slot holds a separate piece for each rank.
bool dealsOut(Kind kind) {
  return kind == Kind::Scatter || kind == Kind::ReduceScatter || kind == Kind::AllToAll;
}

void copyBytes(std::byte* to, const std::byte* from, size_t bytes) { std::copy_n(from, bytes, to); }

}  // namespace

size_t Collectives::largestPiece(const Call& call) const {
  return exchange_.capacity() / (dealsOut(call.kind) ? size_ : 1);
}

void Collectives::run(const Call& call) {
  const size_t total = call.bytes();
  const bool byParts = call.kind == Kind::AllReduce && size_ > 2 && total > kSmallBytes;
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

  if (gives && !dealing) copyBytes(slot, call.input.data() + piece.offset, piece.bytes);
  for (int to = 0; gives && dealing && to < size_; ++to) {
    if (to != rank_)
      copyBytes(slot + to * piece.bytes, call.input.data() + to * call.bytes() + piece.offset, piece.bytes);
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

// If every rank reduced every slot, each would read `size` times the message. Here each reduces one part and
// shares the result: two steps, but only twice the message however many ranks there are.
void Collectives::allReduceByParts(const Call& call, Piece piece) {
  const size_t partBytes = (piece.bytes + 64 * size_ - 1) / (64 * size_) * 64;
  const auto partOf = [&](int rank) {
    const size_t offset = std::min(rank * partBytes, piece.bytes);
    return Piece{offset, std::min(partBytes, piece.bytes - offset)};
  };
  std::byte* data = call.output.data() + piece.offset;
  const Piece ours = partOf(rank_);
  const size_t afterOurs = ours.offset + ours.bytes;

  std::byte* slot = exchange_.begin(piece.bytes);
  copyBytes(slot, data, ours.offset);
  copyBytes(slot + afterOurs, data + afterOurs, piece.bytes - afterOurs);
  exchange_.post(call);
  exchange_.waitForAll(call);
  exchange_.checkAgreement();
  reduceSlots(call, data + ours.offset, data + ours.offset, ours.offset, ours.bytes);

  copyBytes(exchange_.begin(partBytes), data + ours.offset, ours.bytes);
  exchange_.post(call);
  exchange_.waitForAll(call);
  for (int rank = 0; rank < size_; ++rank) {
    if (rank != rank_) copyBytes(data + partOf(rank).offset, exchange_.slotOf(rank), partOf(rank).bytes);
  }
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
    forEachShare(call.input, call.inputSplits,
                 [&](int to, std::byte* data, size_t bytes) { copyBytes(slot + to * stride, data, bytes); });
    exchange_.post(call);
    exchange_.waitForAll(call);
    forEachShare(call.output, call.outputSplits, [&](int from, std::byte* data, size_t bytes) {
      copyBytes(data, exchange_.slotOf(from) + rank_ * stride, bytes);
    });
  }
}

}  // namespace td::shm
