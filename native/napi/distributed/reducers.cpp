// The native half of DistributedDataParallel: c10d's Reducer, which all-reduces each bucket of gradients as
// soon as the backward pass has filled it.

#include <torch/csrc/autograd/custom_function.h>

#include <torch/csrc/distributed/c10d/reducer.hpp>

#include "distributed/c10d/backend.hpp"
#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

using ReducerBox = Box<std::unique_ptr<c10d::Reducer>>;
using ProcessGroupPtr = c10::intrusive_ptr<c10d::ProcessGroup>;
using Tensors = std::vector<at::Tensor>;

constexpr size_t kBroadcastBytes = 250 << 20;

// Averages a bucket. The last one has no backward pass left to overlap, so it skips the trip to another
// thread.
class AveragingHook final : public c10d::CppCommHookInterface<ProcessGroupPtr> {
 public:
  using CppCommHookInterface::CppCommHookInterface;

  c10::intrusive_ptr<c10::ivalue::Future> runHook(c10d::GradBucket& bucket) override {
    // Dividing first keeps a half-precision sum in range.
    Tensors gradients{bucket.getBufferRef().mul_(1.0 / state_->getSize())};
    c10d::AllreduceOptions options;
    options.asyncOp = !bucket.isLast();
    return state_->allreduce(gradients, options)->getFuture();
  }
};

// Joins a forward pass's outputs in one node, so that a backward pass from any of them reaches the parameters
// of all, and the Reducer is not left waiting for those behind an output that the loss ignores.
struct JoinOutputs : torch::autograd::Function<JoinOutputs> {
  static Tensors forward(torch::autograd::AutogradContext* context, at::TensorList outputs) {
    context->set_materialize_grads(false);
    Tensors copies;
    for (const at::Tensor& output : outputs) copies.push_back(output.clone());
    return copies;
  }

  static Tensors backward(torch::autograd::AutogradContext*, Tensors gradients) { return gradients; }
};

Napi::Value createReducer(Arguments info) {
  const ProcessGroupPtr group = asProcessGroup(Box<GroupPtr>::unwrap(info[0]));
  const Tensors parameters = toVector(info[1], toTensor);
  const auto options = info[2].As<Napi::Object>();
  const int64_t bucketBytes = toInt64(options.Get("bucketBytes"));
  const int64_t firstBucketBytes = std::min<int64_t>(bucketBytes, c10d::kDefaultFirstBucketBytes);

  // Gradients tend to come in the reverse of the parameters' order. After a step, the Reducer knows better.
  const std::vector<size_t> limits{static_cast<size_t>(firstBucketBytes), static_cast<size_t>(bucketBytes)};
  auto buckets = std::get<0>(c10d::compute_bucket_assignment_by_size(parameters, limits));
  std::ranges::reverse(buckets);

  auto reducer = std::make_unique<c10d::Reducer>(
      parameters, buckets, group, /*expect_sparse_gradients=*/std::vector<bool>{}, bucketBytes,
      toBool(options.Get("findUnusedParameters")), toBool(options.Get("gradientAsBucketView")),
      /*param_names=*/std::unordered_map<size_t, std::string>{}, firstBucketBytes,
      /*skip_all_reduce_unused_params=*/false, /*use_python_reducer=*/false,
      /*bucket_bytes_cap_list=*/std::vector<int64_t>{});
  reducer->register_comm_hook(std::make_unique<AveragingHook>(group));
  return ReducerBox::wrap(info.Env(), std::move(reducer));
}

void prepareForForward(Arguments info) {
  c10d::Reducer& reducer = *ReducerBox::unwrap(info[0]);
  if (toBool(info[1])) reducer.prepare_for_forward();
  reducer.rebuild_buckets();
}

// Returns the outputs that the caller must hand on in place of its own.
Napi::Value prepareForBackward(Arguments info) {
  Tensors outputs = toVector(info[1], toTensor);
  ReducerBox::unwrap(info[0])->prepare_for_backward(outputs);
  if (outputs.size() > 1) outputs = JoinOutputs::apply(at::TensorList(outputs));
  return toArray(info.Env(), outputs,
                 [&](const at::Tensor& output) { return fromTensor(info.Env(), output); });
}

// From the group's first rank, in as few collectives as will hold them.
void broadcastTensors(Arguments info) {
  const Tensors tensors =
      toVector(info[1], [](Napi::Value handle) { return toTensor(handle).variable_data(); });
  c10d::broadcast_coalesced(asProcessGroup(Box<GroupPtr>::unwrap(info[0])), tensors, kBroadcastBytes);
}

}  // namespace

void exportReducers(Napi::Object exports) {
  exportFunction<createReducer>(exports, "createReducer");
  exportFunction<prepareForForward>(exports, "prepareForForward");
  exportFunction<prepareForBackward>(exports, "prepareForBackward");
  exportFunction<broadcastTensors>(exports, "broadcastTensors");
}

}  // namespace td
