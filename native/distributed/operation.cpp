#include "distributed/operation.hpp"

#include <array>

namespace td {

std::string Membership::name(const std::vector<int>& members) const {
  std::string text = members.size() == 1 ? "rank " : "ranks ";
  for (size_t i = 0; i < members.size(); ++i) {
    if (i > 0) text += i + 1 == members.size() ? " and " : ", ";
    text += std::to_string(globalRanks.at(members[i]));
  }
  return text;
}

const char* nameOf(Kind kind) {
  constexpr std::array kNames{"allReduce", "reduce",           "reduceScatter", "broadcast",
                              "allGather", "gather",           "scatter",       "allToAll",
                              "barrier",   "monitoredBarrier", "send",          "recv"};
  return kNames.at(static_cast<size_t>(kind));
}

const char* nameOf(ReduceOp op) {
  constexpr std::array kNames{"sum", "avg", "product", "min", "max", "band", "bor", "bxor"};
  return kNames.at(static_cast<size_t>(op));
}

std::string nameOf(c10::ScalarType dtype) { return std::string(c10::getDtypeNames(dtype).first); }

std::string describe(const Signature& signature, const Membership& members) {
  using enum Kind;
  const Kind kind = signature.kind;
  std::string text = nameOf(kind);
  if (signature.purpose == Purpose::Object) {
    text += "Object";
  } else if (kind != Barrier && kind != MonitoredBarrier) {
    if (signature.reduces()) text += std::string(" (") + nameOf(signature.op) + ")";
    text += kind == AllToAll ? " of " : " of " + std::to_string(signature.count) + " ";
    text += nameOf(signature.dtype);
  }
  if (kind == Reduce || kind == Gather || kind == Send) text += " to " + members.name(signature.peer);
  if (kind == Broadcast || kind == Scatter || kind == Recv) text += " from " + members.name(signature.peer);
  if (signature.purpose == Purpose::DataParallel) text += " for DistributedDataParallel";
  return text;
}

std::string Operation::describeSubject(const Membership& members) const {
  return describe(subject(), partOfGroup ? *partOfGroup : members);
}

Operation onBytes(Kind kind, Bytes output, Bytes input, Milliseconds timeout, int peer) {
  Operation operation{{.kind = kind, .peer = peer, .count = std::ssize(input)}, input, output};
  operation.timeout = timeout;
  return operation;
}

}  // namespace td
