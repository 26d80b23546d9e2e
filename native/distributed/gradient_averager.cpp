#include "distributed/gradient_averager.hpp"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/custom_function.h>

#include <torch/csrc/distributed/c10d/reducer.hpp>
#include <unordered_set>

#include "distributed/c10d/backend.hpp"

namespace td {
namespace {

using ProcessGroupPtr = c10::intrusive_ptr<c10d::ProcessGroup>;
using torch::autograd::Node;

constexpr size_t kBroadcastBytes = 250 << 20;
constexpr size_t kPassesRemembered = 1024;

// Averages a bucket. The last one has no backward pass left to overlap with, so it runs on the calling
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

// A hook that changes nothing. It lets a node of the graph own the averager.
struct KeepAlive final : torch::autograd::FunctionPreHook {
  explicit KeepAlive(std::shared_ptr<GradientAverager> kept) : averager(std::move(kept)) {}
  Tensors operator()(const Tensors& gradients) override { return gradients; }

  const std::shared_ptr<GradientAverager> averager;
};

}  // namespace

// Reads two of the Reducer's protected fields.
class GradientAverager::Reducer final : public c10d::Reducer {
 public:
  using c10d::Reducer::Reducer;

  bool isArmed() const { return expect_autograd_hooks_; }

  bool hooksAnyOf(const std::unordered_set<const Node*>& nodes) const {
    return std::ranges::any_of(grad_accumulators_,
                               [&](const auto& node) { return nodes.contains(node.get()); });
  }
};

GradientAverager::GradientAverager(GroupPtr group, const Tensors& parameters,
                                   const std::vector<std::string>& names, Options options)
    : group_(std::move(group)), findsUnused_(options.findUnusedParameters) {
  const ProcessGroupPtr processGroup = asProcessGroup(group_);
  const int64_t firstBucketBytes = std::min<int64_t>(options.bucketBytes, c10d::kDefaultFirstBucketBytes);

  // Gradients tend to come in the reverse of the parameters' order. After the first step, the Reducer
  // rebuilds its buckets in the order that it saw.
  const std::vector<size_t> limits{static_cast<size_t>(firstBucketBytes),
                                   static_cast<size_t>(options.bucketBytes)};
  auto buckets = std::get<0>(c10d::compute_bucket_assignment_by_size(parameters, limits));
  std::ranges::reverse(buckets);

  std::unordered_map<size_t, std::string> namesByIndex;
  for (size_t index = 0; index < names.size(); ++index) namesByIndex[index] = names[index];

  reducer_ = std::make_unique<Reducer>(
      parameters, buckets, processGroup, /*expect_sparse_gradients=*/std::vector<bool>{}, options.bucketBytes,
      options.findUnusedParameters, options.gradientAsBucketView, namesByIndex, firstBucketBytes,
      /*skip_all_reduce_unused_params=*/false, /*use_python_reducer=*/false,
      /*bucket_bytes_cap_list=*/std::vector<int64_t>{});
  reducer_->register_comm_hook(std::make_unique<AveragingHook>(processGroup));
}

GradientAverager::~GradientAverager() = default;

GradientAverager::Reducer& GradientAverager::running() const {
  TORCH_CHECK(reducer_, "This DistributedDataParallel has been disposed.");
  return *reducer_;
}

void GradientAverager::beginForward(bool willAverage) {
  if (willAverage) running().prepare_for_forward();
  running().rebuild_buckets();
  if (passes_.size() == kPassesRemembered) passes_.pop_front();
  const uint64_t next = at::sequence_number::peek();
  passes_.push_back({next, next});
}

Tensors GradientAverager::endForward(const Tensors& outputs, bool willAverage) {
  TORCH_CHECK(!passes_.empty(), "No forward pass has begun.");
  Tensors joined;
  if (willAverage) {
    running().prepare_for_backward(outputs);
    if (findsUnused_ && outputs.size() > 1) joined = JoinOutputs::apply(at::TensorList(outputs));
  }
  passes_.back().end = at::sequence_number::peek();
  for (const at::Tensor& output : outputs) {
    const auto& node = output.grad_fn();
    if (node && node->sequence_nr() >= passes_.back().begin) {
      node->add_pre_hook(std::make_unique<KeepAlive>(shared_from_this()));
    }
  }
  return joined;
}

void GradientAverager::shadowBackward() {
  const ProcessGroupPtr processGroup = asProcessGroup(group_);
  const auto allReduce = [&](Tensors zeros) { processGroup->allreduce(zeros)->wait(); };
  for (const auto& bucket : running().get_grad_buckets(/*return_zero_tensors=*/true))
    allReduce({bucket.getBuffer()});
  if (findsUnused_) allReduce({running().get_local_used_map_on_device().clone().zero_()});
  running().push_rebuilt_params_for_all_indices();
}

bool GradientAverager::isFromForward(uint64_t sequenceNumber) const {
  const auto pass = std::ranges::upper_bound(passes_, sequenceNumber, {}, &Pass::end);
  return pass != passes_.end() && pass->begin <= sequenceNumber;
}

// Breadth first: a loss is usually a few nodes away from the model's output, where the search ends.
bool GradientAverager::wouldCapture(const at::Tensor& root) const {
  if (!reducer_ || !reducer_->isArmed() || !root.requires_grad()) return false;
  const auto start = torch::autograd::impl::gradient_edge(root).function;
  std::vector<const Node*> queue{start.get()};
  std::unordered_set<const Node*> seen{start.get()};
  for (size_t i = 0; i < queue.size(); ++i) {
    const Node* node = queue[i];
    if (!node) continue;
    if (isFromForward(node->sequence_nr())) return false;
    for (const auto& edge : node->next_edges()) {
      if (seen.insert(edge.function.get()).second) queue.push_back(edge.function.get());
    }
  }
  return reducer_->hooksAnyOf(seen);
}

void GradientAverager::stop() { reducer_.reset(); }

void broadcastFromFirstRank(GroupPtr group, const Tensors& tensors) {
  Tensors data;
  for (const at::Tensor& tensor : tensors) data.push_back(tensor.variable_data());
  c10d::broadcast_coalesced(asProcessGroup(std::move(group)), data, kBroadcastBytes);
}

}  // namespace td
