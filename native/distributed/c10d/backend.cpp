#include "distributed/c10d/backend.hpp"

namespace td {
namespace {

using Tensors = std::vector<at::Tensor>;

class QueuedWork final : public c10d::Work {
 public:
  void complete(const Tensors& tensors, const std::exception_ptr& error) {
    error ? future_->setError(error) : future_->markCompleted(tensors);
    finish(error);
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }
  Tensors result() override { return future_->value().toTensorVector(); }

 private:
  const c10::intrusive_ptr<c10::ivalue::Future> future_ =
      c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
};

class GroupBackend final : public c10d::Backend {
 public:
  explicit GroupBackend(GroupPtr group)
      : Backend(group->members.rank, group->members.size()), group_(std::move(group)) {}

  const std::string getBackendName() const override { return "torch-distributor"; }

  c10::intrusive_ptr<c10d::Work> allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return submit({.kind = Kind::AllReduce, .op = static_cast<ReduceOp>(options.reduceOp.op_)}, tensors,
                  options.asyncOp);
  }

  c10::intrusive_ptr<c10d::Work> broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    // c10d waits for each broadcast at once, so running it on the queue's thread would only add delay.
    return submit({.kind = Kind::Broadcast, .peer = static_cast<int>(options.rootRank)}, tensors, false);
  }

 private:
  c10::intrusive_ptr<c10d::Work> submit(Signature signature, const Tensors& tensors, bool inBackground) {
    Operation operation{signature};
    operation.purpose = Purpose::DataParallel;
    operation.timeout = group_->timeout;
    const Request request(operation, Operand(tensors.at(0)), {}, group_->members);
    const auto work = c10::make_intrusive<QueuedWork>();
    const auto task = [group = group_, request, work, tensors]() -> SerialQueue::Afterwards {
      std::exception_ptr error;
      try {
        group->execute(request);
      } catch (...) {
        error = std::current_exception();
      }
      return [work, tensors, error] { work->complete(tensors, error); };
    };

    SerialQueue& queue = group_->queueFor(operation);
    if (inBackground) {
      queue.post(task);
    } else {
      queue.drain();
      task()();
    }
    return work;
  }

  const GroupPtr group_;
};

}  // namespace

c10::intrusive_ptr<c10d::ProcessGroup> asProcessGroup(GroupPtr group) {
  const auto processGroup =
      c10::make_intrusive<c10d::ProcessGroup>(group->members.rank, group->members.size());
  const c10::intrusive_ptr<c10d::Backend> backend = c10::make_intrusive<GroupBackend>(std::move(group));
  for (const auto device : {c10::kCPU, c10::kCUDA}) {
    processGroup->setBackend(device, c10d::ProcessGroup::CUSTOM, backend);
  }
  processGroup->setDefaultBackend(c10d::ProcessGroup::CUSTOM);
  return processGroup;
}

}  // namespace td
