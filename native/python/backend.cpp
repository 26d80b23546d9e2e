#include "python/backend.hpp"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "distributed/reduce.hpp"
#include "distributed/shm/handshake.hpp"
#include "python/transfers.hpp"

namespace td::python {
namespace {

using BackendPtr = c10::intrusive_ptr<c10d::Backend>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using Requests = std::vector<Request>;

bool isDense(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized();
}

bool areDense(const Tensors& tensors) { return std::ranges::all_of(tensors, isDense); }
bool isOneDense(const Tensors& tensors) { return tensors.size() == 1 && isDense(tensors[0]); }

bool canReduce(const Tensors& tensors, const c10d::ReduceOp& op) try {
  if (op.op_ > c10d::ReduceOp::BXOR || !areDense(tensors)) return false;
  for (const at::Tensor& tensor : tensors)
    checkReduction(static_cast<ReduceOp>(op.op_), tensor.scalar_type());
  return true;
} catch (const std::invalid_argument&) {
  return false;
}

// Whether `shares` has a tensor like `model` for each rank.
bool areSharesLike(const Tensors& shares, const at::Tensor& model, int size) {
  return std::ssize(shares) == size && std::ranges::all_of(shares, [&](const at::Tensor& share) {
           return isDense(share) && share.dtype() == model.dtype() && share.numel() == model.numel();
         });
}

std::vector<int64_t> lengthsOf(const Tensors& tensors) {
  std::vector<int64_t> lengths;
  for (const at::Tensor& tensor : tensors) lengths.push_back(tensor.numel());
  return lengths;
}

// Aliases that autograd does not know, and that need no GIL to be freed.
Tensors dataOf(Tensors tensors) {
  for (at::Tensor& tensor : tensors) tensor = tensor.variable_data();
  return tensors;
}

// A list of tensors travels as one flat tensor.
at::Tensor flatFor(const Tensors& list) {
  return at::empty({c10::sum_integers(lengthsOf(list))}, list[0].options());
}

at::Tensor flatten(const Tensors& list) {
  Tensors parts = dataOf(list);
  for (at::Tensor& part : parts) part = part.reshape(-1);
  return at::cat(parts);
}

void unflatten(const at::Tensor& flat, const Tensors& list) {
  const Tensors parts = flat.split_with_sizes(lengthsOf(list));
  for (size_t index = 0; index < list.size(); ++index) list[index].copy_(parts[index].view_as(list[index]));
}

class Collective final : public Call {
 public:
  Collective(Tensors results, std::function<void()> action, LanePtr lane)
      : Call(std::move(results), std::move(action)), lane_(std::move(lane)) {}

  bool wait(Milliseconds timeout) override {
    if (timeout == kNoTimeout && !isCompleted()) lane_->runThrough(*this);
    return Call::wait(timeout);
  }

 private:
  const LanePtr lane_;
};

// Runs a Python group's calls on shared memory, and passes to Gloo those that shared memory cannot take:
// sparse tensors, several tensors for each rank, and reductions that we do not have. Every rank must choose
// alike, so the choice rests only on what the ranks must agree on anyway.
class SharedMemoryBackend final : public c10d::Backend {
 public:
  SharedMemoryBackend(SharedMemory transport, BackendPtr gloo)
      : Backend(gloo->getRank(), gloo->getSize()),
        gloo_(std::move(gloo)),
        glooOptions_(gloo_->getBackendOptions()),
        transport_(std::move(transport)),
        group_(std::make_shared<Group>(transport_, nullptr, glooOptions_->timeout)) {}

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    if (tensors.size() != 1 || !canReduce(tensors, options.reduceOp))
      return onGloo(gloo_->allreduce(tensors, options));
    return submit({request(Kind::AllReduce, options, tensors[0])}, tensors, options.asyncOp);
  }

  WorkPtr allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    if (!canReduce(tensors, options.reduceOp)) return onGloo(gloo_->allreduce_coalesced(tensors, options));
    Requests requests;
    for (const at::Tensor& tensor : tensors) requests.push_back(request(Kind::AllReduce, options, tensor));
    return submit(std::move(requests), tensors, options.asyncOp);
  }

  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    if (tensors.size() != 1 || !canReduce(tensors, options.reduceOp))
      return onGloo(gloo_->reduce(tensors, options));
    return submit({request(Kind::Reduce, options, tensors[0])}, tensors, options.asyncOp);
  }

  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    if (!isOneDense(tensors)) return onGloo(gloo_->broadcast(tensors, options));
    return submit({request(Kind::Broadcast, options, tensors[0])}, tensors, options.asyncOp);
  }

  WorkPtr allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& options) override {
    if (!isOneDense(inputs) || outputs.size() != 1 || !areSharesLike(outputs[0], inputs[0], size_))
      return onGloo(gloo_->allgather(outputs, inputs, options));
    const at::Tensor flat = flatFor(outputs[0]);
    return submit({request(Kind::AllGather, options, flat, inputs[0])}, outputs[0], options.asyncOp, flat);
  }

  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override {
    Tensors outputs{output}, inputs{input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override {
    if (!areDense(inputs) || outputs.size() != inputs.size())
      return onGloo(gloo_->allgather_into_tensor_coalesced(outputs, inputs, options));
    return submit(pairwise(Kind::AllGather, options, outputs, inputs), outputs, options.asyncOp);
  }

  WorkPtr gather(std::vector<Tensors>& outputs, Tensors& inputs,
                 const c10d::GatherOptions& options) override {
    if (!isOneDense(inputs)) return onGloo(gloo_->gather(outputs, inputs, options));
    if (rank_ != options.rootRank)
      return submit({request(Kind::Gather, options, {}, inputs[0])}, {}, options.asyncOp);
    checkShares(outputs, inputs[0], "gather_list");
    const at::Tensor flat = flatFor(outputs[0]);
    return submit({request(Kind::Gather, options, flat, inputs[0])}, outputs[0], options.asyncOp, flat);
  }

  WorkPtr scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                  const c10d::ScatterOptions& options) override {
    if (!isOneDense(outputs)) return onGloo(gloo_->scatter(outputs, inputs, options));
    const bool isRoot = rank_ == options.rootRank;
    if (isRoot) checkShares(inputs, outputs[0], "scatter_list");
    const at::Tensor flat = isRoot ? flatten(inputs[0]) : at::Tensor();
    return submit({request(Kind::Scatter, options, outputs[0], flat)}, outputs, options.asyncOp);
  }

  WorkPtr reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    if (outputs.size() != 1 || inputs.size() != 1 || !canReduce(outputs, options.reduceOp) ||
        !areSharesLike(inputs[0], outputs[0], size_)) {
      return onGloo(gloo_->reduce_scatter(outputs, inputs, options));
    }
    return submit({request(Kind::ReduceScatter, options, outputs[0], flatten(inputs[0]))}, outputs,
                  options.asyncOp);
  }

  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override {
    Tensors outputs{output}, inputs{input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    if (!canReduce(inputs, options.reduceOp) || outputs.size() != inputs.size())
      return onGloo(gloo_->reduce_scatter_tensor_coalesced(outputs, inputs, options));
    return submit(pairwise(Kind::ReduceScatter, options, outputs, inputs), outputs, options.asyncOp);
  }

  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& outputSplits,
                        std::vector<int64_t>& inputSplits, const c10d::AllToAllOptions& options) override {
    if (!isDense(input))
      return onGloo(gloo_->alltoall_base(output, input, outputSplits, inputSplits, options));
    return submit({request(Kind::AllToAll, options, output, input, outputSplits, inputSplits)}, {output},
                  options.asyncOp);
  }

  WorkPtr alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override {
    const auto fits = [&](const Tensors& list) {
      return std::ssize(list) == size_ && std::ranges::all_of(list, [&](const at::Tensor& tensor) {
               return isDense(tensor) && tensor.dtype() == inputs[0].dtype();
             });
    };
    if (!fits(inputs) || !fits(outputs)) return onGloo(gloo_->alltoall(outputs, inputs, options));
    const at::Tensor flat = flatFor(outputs);
    return submit(
        {request(Kind::AllToAll, options, flat, flatten(inputs), lengthsOf(outputs), lengthsOf(inputs))},
        outputs, options.asyncOp, flat);
  }

  // As Gloo's does, it also waits for the collectives that came before it.
  WorkPtr barrier(const c10d::BarrierOptions& options) override {
    std::unique_lock lock(mutex_);
    auto action = [group = group_, earlier = std::exchange(onGloo_, {}),
                   barrier = request(Kind::Barrier, options, {})] {
      for (const auto& weak : earlier) {
        if (const WorkPtr work = weak.lock(); work && !work->isCompleted()) work->wait();
      }
      group->execute(barrier);
    };
    lock.unlock();
    return enqueue({}, std::move(action), options.asyncOp);
  }

  WorkPtr send(Tensors& tensors, int peer, int tag) override {
    return isOneDense(tensors) ? transfer(Kind::Send, tensors[0], peer, tag)
                               : gloo_->send(tensors, peer, tag);
  }

  WorkPtr recv(Tensors& tensors, int peer, int tag) override {
    return isOneDense(tensors) ? transfer(Kind::Recv, tensors[0], peer, tag)
                               : gloo_->recv(tensors, peer, tag);
  }

  WorkPtr recvAnysource(Tensors& tensors, int tag) override {
    if (!isOneDense(tensors)) return gloo_->recvAnysource(tensors, tag);
    checkNotForked();
    return transfers_.start(Kind::Recv, tensors[0], Transfers::kAnyRank, tag, glooOptions_->timeout);
  }

  // Python cannot exit while our threads run. A transfer that nobody has waited for may never end.
  void settle() {
    if (transport_->isInherited()) return;
    collectives_->drain();
    if (!transfers_.isIdle()) group_->abandon();
    transfers_.drain();
  }

  void shutdown() override {
    settle();
    abort();
  }

  void abort() override {
    if (!transport_->isInherited()) group_->abandon();
  }

  // The rest is Gloo's.

  const std::string getBackendName() const override { return gloo_->getBackendName(); }
  c10::intrusive_ptr<Options> getBackendOptions() override { return glooOptions_; }
  void setTimeout(Milliseconds timeout) override { gloo_->setTimeout(timeout); }
  void setSequenceNumberForGroup() override { gloo_->setSequenceNumberForGroup(); }
  uint64_t getSequenceNumberForGroup() override { return gloo_->getSequenceNumberForGroup(); }
  void enableCollectivesTiming() override { gloo_->enableCollectivesTiming(); }
  bool supportsSplitting() const override { return gloo_->supportsSplitting(); }

  BackendPtr split(const c10::intrusive_ptr<c10d::Store>& store, const std::vector<int>& ranks,
                   const c10::intrusive_ptr<Options>& options) override {
    return gloo_->split(store, ranks, options);
  }

  BackendPtr merge(const c10::intrusive_ptr<c10d::Store>& store, const c10::intrusive_ptr<Options>& options,
                   const int& rank, const int& size) override {
    return gloo_->merge(store, options, rank, size);
  }

  void monitoredBarrier(const c10d::BarrierOptions& options, bool waitAllRanks) override {
    gloo_->monitoredBarrier(options, waitAllRanks);
  }

  WorkPtr allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return onGloo(gloo_->allreduce_sparse(tensors, options));
  }

  WorkPtr allgather_coalesced(std::vector<Tensors>& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override {
    return onGloo(gloo_->allgather_coalesced(outputs, inputs, options));
  }

 private:
  template <typename CallOptions>
  Request request(Kind kind, const CallOptions& options, const at::Tensor& output,
                  const at::Tensor& input = {}, std::vector<int64_t> outputSplits = {},
                  std::vector<int64_t> inputSplits = {}) const {
    Operation operation{{.kind = kind}};
    if constexpr (requires { options.rootRank; }) operation.peer = static_cast<int>(options.rootRank);
    // Our ReduceOp and c10d's are numbered alike.
    if constexpr (requires { options.reduceOp; }) operation.op = static_cast<ReduceOp>(options.reduceOp.op_);
    operation.timeout = options.timeout == c10d::kUnsetTimeout ? glooOptions_->timeout : options.timeout;
    operation.outputSplits = std::move(outputSplits);
    operation.inputSplits = std::move(inputSplits);
    const auto operand = [](const at::Tensor& tensor) {
      return tensor.defined() ? Operand(tensor) : Operand();
    };
    return {std::move(operation), operand(output), operand(input), group_->members};
  }

  template <typename CallOptions>
  Requests pairwise(Kind kind, const CallOptions& options, const Tensors& outputs,
                    const Tensors& inputs) const {
    Requests requests;
    for (size_t index = 0; index < inputs.size(); ++index)
      requests.push_back(request(kind, options, outputs[index], inputs[index]));
    return requests;
  }

  void checkShares(const std::vector<Tensors>& lists, const at::Tensor& model, const char* name) const {
    TORCH_CHECK(lists.size() == 1 && areSharesLike(lists[0], model, size_), "Expected ", name, " to hold ",
                size_, " tensors, each of ", model.numel(), " ", nameOf(model.scalar_type()), ".");
  }

  void checkNotForked() const {
    TORCH_CHECK(!transport_->isInherited(),
                "A forked process, such as a DataLoader's worker, cannot use its parent's process group.");
  }

  // If there is a `flat`, the requests write to that, and `results` are then filled from it.
  WorkPtr submit(Requests requests, const Tensors& results, bool isAsync, const at::Tensor& flat = {}) {
    auto action = [group = group_, requests = std::move(requests), flat,
                   list = flat.defined() ? dataOf(results) : Tensors()] {
      for (const Request& each : requests) group->execute(each);
      if (flat.defined()) unflatten(flat, list);
    };
    return enqueue(results, std::move(action), isAsync);
  }

  WorkPtr enqueue(const Tensors& results, std::function<void()> action, bool isAsync) {
    checkNotForked();
    const CallPtr call = c10::make_intrusive<Collective>(results, std::move(action), collectives_);
    collectives_->add(call);
    // A callback, such as that of DDP's PowerSGD hook, may wait for the future of a collective that it
    // starts, and would hold up the thread that is to run it.
    isAsync && !collectives_->isInCallback() ? collectives_->runInBackground(call)
                                             : collectives_->runThrough(*call);
    return call;
  }

  WorkPtr transfer(Kind kind, const at::Tensor& tensor, int peer, int tag) {
    checkNotForked();
    TORCH_CHECK_INDEX(peer >= 0, nameOf(kind), " names a rank outside the group.");
    return transfers_.start(kind, tensor, peer, tag, glooOptions_->timeout);
  }

  WorkPtr onGloo(WorkPtr work) {
    const std::lock_guard lock(mutex_);
    std::erase_if(onGloo_, [](const auto& weak) { return weak.expired(); });
    onGloo_.emplace_back(work);
    return work;
  }

  const BackendPtr gloo_;
  const c10::intrusive_ptr<Options> glooOptions_;  // has the timeout, which Python may change
  const SharedMemory transport_;
  const GroupPtr group_;  // only to execute requests, since its queues serve one submitting thread
  const LanePtr collectives_ = std::make_shared<Lane>();
  Transfers transfers_{group_, transport_};

  std::mutex mutex_;
  std::vector<c10::weak_intrusive_ptr<c10d::Work>> onGloo_;  // collectives since the last barrier
};

}  // namespace

std::string attachSharedMemory(c10d::ProcessGroup& group, Membership members, const std::string& prefix) {
  const BackendPtr gloo = group.getBackend(c10::kCPU);
  const std::string settings = std::to_string(members.size()) + " Python ranks";
  shm::Handshake handshake(std::move(members), {settings, true, gloo->getBackendOptions()->timeout});
  const auto [transport, shmError] =
      handshake.finish(*c10::make_intrusive<c10d::PrefixStore>(prefix, group.getStore()));
  // The rank that serves the store must not exit while another still reads the handshake's keys.
  gloo->barrier()->wait();
  if (!transport) return shmError;

  // Gloo stays the group's default backend, and the one for CUDA tensors.
  const BackendPtr backend = c10::make_intrusive<SharedMemoryBackend>(
      std::static_pointer_cast<shm::SharedMemoryTransport>(transport), gloo);
  group.setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM, backend);
  return "";
}

void settle(c10d::ProcessGroup& group) {
  if (auto* backend = dynamic_cast<SharedMemoryBackend*>(group.getBackend(c10::kCPU).get()))
    backend->settle();
}

}  // namespace td::python
