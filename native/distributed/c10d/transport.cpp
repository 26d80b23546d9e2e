#include "distributed/c10d/transport.hpp"

#include <c10/util/ScopeExit.h>

#include "distributed/reduce.hpp"
#include "support/errors.hpp"

namespace td {
namespace {

using Tensors = std::vector<at::Tensor>;

// Data that is only moved goes as bytes, which is the same on the wire and works for any dtype.
at::Tensor borrow(Bytes bytes, const Call& call, c10::ScalarType dtype = c10::kByte) {
  const auto options = at::dtype(dtype).device(call.device);
  const auto count = static_cast<int64_t>(bytes.size() / c10::elementSize(dtype));
  return count == 0 ? at::empty({0}, options) : at::from_blob(bytes.data(), {count}, options);
}

template <typename Options>
Options optionsFor(const Call& call) {
  Options options;
  options.timeout = call.timeout;
  if constexpr (requires { options.rootRank; }) options.rootRank = call.peer;
  if constexpr (requires { options.reduceOp; }) {
    // Op and c10d's ReduceOp are numbered alike.
    options.reduceOp = static_cast<c10d::ReduceOp::RedOpType>(withPlainElements(call).op);
  }
  return options;
}

// NCCL only orders streams unless it is given a timeout, and Gloo's collectives carry their own.
void finish(const c10::intrusive_ptr<c10d::Work>& work, const Call& call) {
  work->wait(call.device.is_cpu() ? kNoTimeout : call.timeout);
}

bool backendCanReduce(const Call& call) {
  const bool oddInteger = call.dtype == c10::kShort || c10::isBarebonesUnsignedType(call.dtype);
  return !oddInteger && (call.device.is_cpu() || call.op < Op::Band);
}

// The backends throw plain runtime errors, so only the text tells a timeout from a lost peer.
[[noreturn]] void rethrowCoded(const std::string& text, const std::string& subject) {
  const auto mentions = [&](auto... phrases) { return ((text.find(phrases) != std::string::npos) || ...); };
  const std::string detail = text.substr(0, text.find('\n'));
  if (mentions("Timed out", "timed out", "timeout", "failed to pass monitoredBarrier")) {
    throw CodedError(kTimeout, "Timed out in " + subject + ": " + detail);
  }
  if (mentions("closed by peer", "Connection reset", "Broken pipe", "Socket closed", "ncclRemoteError")) {
    throw CodedError(kPeerLost, "Lost a peer in " + subject + ": " + detail);
  }
  throw;
}

}  // namespace

void C10dTransport::run(const Call& call) {
  std::unique_lock lock(mutex_);
  const auto backend = backend_;
  lock.unlock();
  if (!backend)
    throw CodedError(kGroupClosed, "The group was closed before " + describe(call.subject(), members));
  try {
    if (!call.reduces()) return moveData(*backend, call);
    backendCanReduce(call) ? reduceNatively(*backend, call) : reduceByGathering(*backend, call);
  } catch (const CodedError&) {
    throw;
  } catch (const std::exception& error) {
    rethrowCoded(error.what(), describe(call.subject(), members));
  }
}

void C10dTransport::moveData(c10d::Backend& backend, const Call& call) {
  Tensors input{borrow(call.input, call)};
  Tensors output{borrow(call.output, call)};
  const auto sharesAtRoot = [&](const Tensors& whole) {
    return members.rank == call.peer ? std::vector<Tensors>{whole[0].tensor_split(members.size())}
                                     : std::vector<Tensors>{};
  };
  const auto inBytes = [&](std::vector<int64_t> splits) {
    for (int64_t& split : splits) split *= static_cast<int64_t>(c10::elementSize(call.dtype));
    return splits;
  };

  switch (call.kind) {
    case Kind::Broadcast:
      return finish(backend.broadcast(output, optionsFor<c10d::BroadcastOptions>(call)), call);
    case Kind::AllGather:
      return finish(backend._allgather_base(output[0], input[0], optionsFor<c10d::AllgatherOptions>(call)),
                    call);
    case Kind::Gather: {
      auto shares = sharesAtRoot(output);
      return finish(backend.gather(shares, input, optionsFor<c10d::GatherOptions>(call)), call);
    }
    case Kind::Scatter: {
      auto shares = sharesAtRoot(input);
      return finish(backend.scatter(output, shares, optionsFor<c10d::ScatterOptions>(call)), call);
    }
    case Kind::AllToAll: {
      auto from = inBytes(call.outputSplits);
      auto to = inBytes(call.inputSplits);
      const auto options = optionsFor<c10d::AllToAllOptions>(call);
      return finish(backend.alltoall_base(output[0], input[0], from, to, options), call);
    }
    case Kind::MonitoredBarrier:
      return backend.monitoredBarrier(optionsFor<c10d::BarrierOptions>(call), /*waitAllRanks=*/true);
    case Kind::Send: return waitAbortably(backend.send(input, call.peer, call.tag), call);
    case Kind::Recv: return waitAbortably(backend.recv(output, call.peer, call.tag), call);
    default: return finish(backend.barrier(optionsFor<c10d::BarrierOptions>(call)), call);
  }
}

void C10dTransport::reduceNatively(c10d::Backend& backend, const Call& call) {
  const c10::ScalarType dtype = withPlainElements(call).dtype;
  Tensors data{borrow(call.input, call, dtype)};
  if (call.kind == Kind::AllReduce) {
    finish(backend.allreduce(data, optionsFor<c10d::AllreduceOptions>(call)), call);
  } else if (call.kind == Kind::Reduce) {
    if (members.rank != call.peer) data[0] = data[0].clone();  // Gloo leaves partial sums in it
    finish(backend.reduce(data, optionsFor<c10d::ReduceOptions>(call)), call);
  } else {
    at::Tensor output = borrow(call.output, call, dtype);
    finish(backend._reduce_scatter_base(output, data[0], optionsFor<c10d::ReduceScatterOptions>(call)), call);
  }
}

// For what the backend has no kernel: every rank gathers all inputs, and reduces them with ours.
void C10dTransport::reduceByGathering(c10d::Backend& backend, const Call& call) {
  at::Tensor input = borrow(call.input, call);
  at::Tensor gathered = input.new_empty({input.numel() * members.size()});
  finish(backend._allgather_base(gathered, input, optionsFor<c10d::AllgatherOptions>(call)), call);
  if (call.kind == Kind::Reduce && members.rank != call.peer) return;

  gathered = gathered.cpu();
  auto* share = static_cast<std::byte*>(gathered.data_ptr());
  if (call.kind == Kind::ReduceScatter) share += members.rank * call.bytes();
  std::vector<const std::byte*> sources;
  for (int rank = 0; rank < members.size(); ++rank) sources.push_back(share + rank * call.input.size());
  const at::Tensor result = at::empty({static_cast<int64_t>(call.bytes())}, c10::kByte);
  reduce(call, static_cast<std::byte*>(result.data_ptr()), sources, call.bytes());
  borrow(call.output, call).copy_(result);
}

void C10dTransport::waitAbortably(const WorkPtr& work, const Call& call) {
  {
    std::lock_guard lock(mutex_);
    transfers_.insert(work.get());
    if (!backend_) work->abort();
  }
  const auto forget = c10::make_scope_exit([&] {
    std::lock_guard lock(mutex_);
    transfers_.erase(work.get());
  });
  if (!work->wait(call.timeout)) {
    throw CodedError(kGroupClosed, "The group was closed during " + describe(call.subject(), members) + ".");
  }
}

// Letting go of the backend closes its sockets, which is how the peers learn of it.
void C10dTransport::leave(const std::string&) {
  c10::intrusive_ptr<c10d::Backend> backend;
  {
    std::lock_guard lock(mutex_);
    for (c10d::Work* transfer : transfers_) transfer->abort();
    backend = std::move(backend_);
  }
  if (backend) backend->abort();
}

}  // namespace td
