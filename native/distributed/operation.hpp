#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace td {

using Bytes = std::span<std::byte>;
using Milliseconds = std::chrono::milliseconds;

// lib/addon/distributed-api.ts lists these two in the same order.
enum class Kind : uint8_t {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  Gather,
  Scatter,
  AllToAll,
  Barrier,
  MonitoredBarrier,
  Send,
  Recv,
};
enum class ReduceOp : uint8_t { Sum, Avg, Product, Min, Max, Band, Bor, Bxor };

// Who started a collective. It is part of the signature, so that a user's allReduce on one rank is not
// silently paired with DistributedDataParallel's on another.
enum class Purpose : uint8_t { User, Object, DataParallel };

// What every rank must agree on. It is small enough to share a cache line with the data.
struct Signature {
  Kind kind;
  ReduceOp op = ReduceOp::Sum;
  c10::ScalarType dtype = c10::kByte;
  Purpose purpose = Purpose::User;
  int32_t peer = 0;   // the root, or the other end of a send, as a rank of the group
  int64_t count = 0;  // the elements of one rank; 0 in allToAll, which has splits instead

  bool operator==(const Signature&) const = default;
  size_t bytes() const { return count * c10::elementSize(dtype); }
  bool reduces() const { return kind <= Kind::ReduceScatter; }
  bool isPointToPoint() const { return kind >= Kind::Send; }
  bool isInPlace() const {
    return kind == Kind::AllReduce || kind == Kind::Reduce || kind == Kind::Broadcast;
  }
};
static_assert(sizeof(Signature) == 16);

// Who is in a group. Errors name ranks by their global number, as the user does.
struct Membership {
  int rank;
  std::vector<int> globalRanks;

  int size() const { return static_cast<int>(globalRanks.size()); }
  std::string name(int member) const { return name(std::vector{member}); }
  std::string name(const std::vector<int>& members) const;
};

// A collective, send or recv on contiguous memory, as a transport takes it.
// An in-place one has the same bytes as input and output.
struct Operation : Signature {
  Bytes input;
  Bytes output;
  c10::Device device = c10::kCPU;
  std::vector<int64_t> inputSplits;  // allToAll: the elements for and from each rank
  std::vector<int64_t> outputSplits;
  int tag = 0;
  Milliseconds timeout{};
  const Signature* partOf = nullptr;  // the user's operation that this one serves, if any
  const Membership* partOfGroup =
      nullptr;  // the group of `partOf`, if this one runs on only some of its ranks

  // The operation to name in an error.
  const Signature& subject() const { return partOf ? *partOf : *this; }
  std::string describeSubject(const Membership& members) const;
};

const char* nameOf(Kind kind);
const char* nameOf(ReduceOp op);
std::string nameOf(c10::ScalarType dtype);

// "allReduce (sum) of 4 float32"
std::string describe(const Signature& signature, const Membership& members);

template <typename T>
Bytes bytesOf(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

template <typename T>
Bytes bytesOf(std::vector<T>& values) {
  return std::as_writable_bytes(std::span(values));
}

// An internal operation that moves `input` as plain bytes.
Operation onBytes(Kind kind, Bytes output, Bytes input, Milliseconds timeout, int peer = 0);

}  // namespace td
