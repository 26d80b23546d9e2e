#include "distributed/c10d/transport.hpp"

#include <c10/util/ScopeExit.h>

#include <future>
#include <thread>

#include "distributed/reduce.hpp"
#include "support/errors.hpp"

namespace td {
namespace {

using Tensors = std::vector<at::Tensor>;
using Clock = std::chrono::steady_clock;

constexpr Milliseconds kYieldingTime{2};
constexpr Milliseconds kLongestPause{1};
constexpr std::chrono::seconds kLongestShutdown{5};

// Data that is only moved goes as bytes, which is the same on the wire and works for any dtype.
at::Tensor borrow(Bytes bytes, const Operation& operation, c10::ScalarType dtype = c10::kByte) {
  const auto options = at::dtype(dtype).device(operation.device);
  const auto count = static_cast<int64_t>(bytes.size() / c10::elementSize(dtype));
  return count == 0 ? at::empty({0}, options) : at::from_blob(bytes.data(), {count}, options);
}

template <typename Options>
Options optionsFor(const Operation& operation) {
  Options options;
  options.timeout = operation.timeout;
  if constexpr (requires { options.rootRank; }) options.rootRank = operation.peer;
  if constexpr (requires { options.reduceOp; }) {
    // Our ReduceOp and c10d's are numbered alike.
    options.reduceOp = static_cast<c10d::ReduceOp::RedOpType>(withPlainElements(operation).op);
  }
  return options;
}

bool backendCanReduce(const Operation& operation) {
  const bool oddInteger = operation.dtype == c10::kShort || c10::isBarebonesUnsignedType(operation.dtype);
  return !oddInteger && (operation.device.is_cpu() || operation.op < ReduceOp::Band);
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

void C10dTransport::run(const Operation& operation) {
  std::unique_lock lock(mutex_);
  const auto backend = backend_;
  lock.unlock();
  if (!backend)
    throw CodedError(kGroupClosed, "The group was closed before " + operation.describeSubject(members));
  try {
    if (!operation.reduces()) return moveData(*backend, operation);
    backendCanReduce(operation) ? reduceNatively(*backend, operation)
                                : reduceByGathering(*backend, operation);
  } catch (const CodedError&) {
    throw;
  } catch (const std::exception& error) {
    rethrowCoded(error.what(), operation.describeSubject(members));
  }
}

void C10dTransport::moveData(c10d::Backend& backend, const Operation& operation) {
  Tensors input{borrow(operation.input, operation)};
  Tensors output{borrow(operation.output, operation)};
  const auto sharesAtRoot = [&](const Tensors& whole) {
    return members.rank == operation.peer ? std::vector<Tensors>{whole[0].tensor_split(members.size())}
                                          : std::vector<Tensors>{};
  };
  const auto inBytes = [&](std::vector<int64_t> splits) {
    for (int64_t& split : splits) split *= static_cast<int64_t>(c10::elementSize(operation.dtype));
    return splits;
  };

  switch (operation.kind) {
    case Kind::Broadcast:
      return finish(backend.broadcast(output, optionsFor<c10d::BroadcastOptions>(operation)), operation);
    case Kind::AllGather:
      return finish(
          backend._allgather_base(output[0], input[0], optionsFor<c10d::AllgatherOptions>(operation)),
          operation);
    case Kind::Gather: {
      auto shares = sharesAtRoot(output);
      return finish(backend.gather(shares, input, optionsFor<c10d::GatherOptions>(operation)), operation);
    }
    case Kind::Scatter: {
      auto shares = sharesAtRoot(input);
      return finish(backend.scatter(output, shares, optionsFor<c10d::ScatterOptions>(operation)), operation);
    }
    case Kind::AllToAll: {
      auto from = inBytes(operation.outputSplits);
      auto to = inBytes(operation.inputSplits);
      const auto options = optionsFor<c10d::AllToAllOptions>(operation);
      return finish(backend.alltoall_base(output[0], input[0], from, to, options), operation);
    }
    case Kind::MonitoredBarrier:
      return backend.monitoredBarrier(optionsFor<c10d::BarrierOptions>(operation), /*waitAllRanks=*/true);
    case Kind::Send: return waitAbortably(backend.send(input, operation.peer, operation.tag), operation);
    case Kind::Recv: return waitAbortably(backend.recv(output, operation.peer, operation.tag), operation);
    default: return finish(backend.barrier(optionsFor<c10d::BarrierOptions>(operation)), operation);
  }
}

void C10dTransport::reduceNatively(c10d::Backend& backend, const Operation& operation) {
  const c10::ScalarType dtype = withPlainElements(operation).dtype;
  Tensors data{borrow(operation.input, operation, dtype)};
  if (operation.kind == Kind::AllReduce) {
    finish(backend.allreduce(data, optionsFor<c10d::AllreduceOptions>(operation)), operation);
  } else if (operation.kind == Kind::Reduce) {
    if (members.rank != operation.peer) data[0] = data[0].clone();  // Gloo leaves partial sums in it
    finish(backend.reduce(data, optionsFor<c10d::ReduceOptions>(operation)), operation);
  } else {
    at::Tensor output = borrow(operation.output, operation, dtype);
    finish(backend._reduce_scatter_base(output, data[0], optionsFor<c10d::ReduceScatterOptions>(operation)),
           operation);
  }
}

// For a dtype or op that the backend cannot reduce: every rank gathers all inputs, and reduces them itself.
void C10dTransport::reduceByGathering(c10d::Backend& backend, const Operation& operation) {
  at::Tensor input = borrow(operation.input, operation);
  at::Tensor gathered = input.new_empty({input.numel() * members.size()});
  finish(backend._allgather_base(gathered, input, optionsFor<c10d::AllgatherOptions>(operation)), operation);
  if (operation.kind == Kind::Reduce && members.rank != operation.peer) return;

  gathered = gathered.cpu();
  auto* share = static_cast<std::byte*>(gathered.data_ptr());
  if (operation.kind == Kind::ReduceScatter) share += members.rank * operation.bytes();
  std::vector<const std::byte*> sources;
  for (int rank = 0; rank < members.size(); ++rank) sources.push_back(share + rank * operation.input.size());
  const at::Tensor result = at::empty({static_cast<int64_t>(operation.bytes())}, c10::kByte);
  reduce(operation, static_cast<std::byte*>(result.data_ptr()), sources, operation.bytes());
  borrow(operation.output, operation).copy_(result);
}

// Gloo has its timeout from the collective's options. NCCL's wait() comes once the work is done, and then
// only orders the CUDA streams, or throws the work's error.
void C10dTransport::finish(const WorkPtr& work, const Operation& operation) {
  if (!operation.device.is_cpu()) pollNccl(*work, operation);
  work->wait();
}

// NCCL's own wait sleeps for 1 ms between looks, which is many times as long as a small collective takes.
// This one yields at first, and later sleeps for a small fraction of the time that it has waited.
void C10dTransport::pollNccl(c10d::Work& work, const Operation& operation) {
  const auto start = Clock::now();
  while (!work.isCompleted()) {
    const Clock::duration waited = Clock::now() - start;
    if (waited >= operation.timeout) {
      const std::string reason = "Timed out after " + std::to_string(operation.timeout.count()) +
                                 " ms waiting for NCCL in " + operation.describeSubject(members) + ".";
      leave(reason);  // ends the kernel before its tensors are freed
      throw CodedError(kTimeout, reason);
    }
    if (waited < kYieldingTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, kLongestPause));
    }
  }
}

void C10dTransport::waitAbortably(const WorkPtr& work, const Operation& operation) {
  {
    std::lock_guard lock(mutex_);
    transfers_.insert(work.get());
    if (!backend_) work->abort();
  }
  const auto forget = c10::make_scope_exit([&] {
    std::lock_guard lock(mutex_);
    transfers_.erase(work.get());
  });
  if (!work->wait(operation.timeout)) {
    throw CodedError(kGroupClosed, "The group was closed during " + operation.describeSubject(members) + ".");
  }
}

// NCCL's shutdown may wait for the host's other ranks, which need not destroy the group when this one does.
// So it has a thread of its own, which we wait for only so long.
void C10dTransport::shutDown() {
  std::unique_lock lock(mutex_);
  if (!backend_) return;
  std::packaged_task<void()> task([backend = std::move(backend_)] { backend->shutdown(); });
  lock.unlock();
  const std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  done.wait_for(kLongestShutdown);
}

// Destroying the backend closes its sockets, which is how the peers learn that we have left.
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
