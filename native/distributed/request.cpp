#include "distributed/request.hpp"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "distributed/reduce.hpp"

namespace td {
namespace {

Bytes memoryOf(const at::Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

bool overlap(Bytes a, Bytes b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

at::Tensor asTensor(const Operand& operand) {
  if (operand.tensor.defined()) return operand.tensor;
  return at::from_blob(operand.bytes.data(), {operand.count}, at::dtype(operand.dtype));
}

// The elements of `whole` for each rank: equal shares, or the caller's splits, which count a tensor's rows.
std::vector<int64_t> sharesOf(const Operand& whole, std::vector<int64_t> splits, const char* name, int size) {
  const bool hasRows = whole.tensor.defined() && whole.tensor.dim() > 1;
  const int64_t rows = hasRows ? whole.tensor.size(0) : whole.count;
  const char* unit = hasRows ? " rows" : " elements";
  if (splits.empty()) {
    TORCH_CHECK_INDEX(whole.count % size == 0, "allToAll cannot share the ", whole.count, " elements of its ",
                      name, " equally among ", size, " ranks. Pass ", name, "Splits.");
    return std::vector<int64_t>(size, whole.count / size);
  }
  int64_t rest = rows;
  for (const int64_t split : splits) rest = split >= 0 && split <= rest ? rest - split : -1;
  TORCH_CHECK_INDEX(std::ssize(splits) == size && rest == 0, "Expected ", name, "Splits to be ", size,
                    " sizes that add up to the ", name, "'s ", rows, unit, ", but received ",
                    c10::IntArrayRef(splits), ".");
  for (int64_t& split : splits) split *= rows == 0 ? 0 : whole.count / rows;
  return splits;
}

}  // namespace

Operand::Operand(const at::Tensor& source) : dtype(source.scalar_type()), count(source.numel()) {
  TORCH_CHECK_TYPE(source.layout() == c10::kStrided && !source.is_nested() && !source.is_quantized() &&
                       (source.is_cpu() || source.is_cuda()),
                   "Collectives take dense tensors on the CPU or a CUDA device, but received a ",
                   source.toString(), ".");
  // An alias keeps this storage even if the caller's tensor is given another meanwhile.
  tensor = source.variable_data();
  if (source.is_cpu() && source.is_contiguous() && !source.is_conj() && !source.is_neg())
    bytes = memoryOf(source);
}

Request::Request(Operation operation, Operand output, Operand input, const Membership& members)
    : operation_(std::move(operation)), output_(std::move(output)), input_(std::move(input)) {
  checkSizes(members);
  if (operation_.reduces()) checkReduction(operation_.op, operation_.dtype);
  operation_.output = output_.bytes;
  operation_.input = input_.isGiven() ? input_.bytes : output_.bytes;
  direct_ = !output_.needsStaging() && !input_.needsStaging() && !overlap(output_.bytes, input_.bytes) &&
            !isOnGpu();
  if (direct_) return;

  TORCH_CHECK_TYPE(operation_.kind == Kind::Send || !output_.tensor.defined() ||
                       at::has_internal_overlap(output_.tensor) != at::MemOverlap::Yes,
                   nameOf(operation_.kind),
                   " cannot write to an expanded tensor, whose elements share memory. ", "Pass its clone().");
  if (isOnGpu()) {
    const c10::Device device = (output_.isOnGpu() ? output_ : input_).tensor.device();
    // Destroying an event ends by selecting the thread's device again, which is 0 on a queue's thread.
    // Without the guard, that would make a CUDA context there.
    inputsReady_.reset(new c10::Event(c10::kCUDA), [device](c10::Event* event) {
      const c10::DeviceGuard guard(device);
      delete event;
    });
    inputsReady_->record(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(device));
  }
}

void Request::checkSizes(const Membership& members) {
  const Kind kind = operation_.kind;
  const int size = members.size();
  const char* name = nameOf(kind);
  TORCH_CHECK_INDEX(operation_.peer >= 0 && operation_.peer < size, name, " names a rank outside the group.");
  if (kind == Kind::Barrier || kind == Kind::MonitoredBarrier) return;

  const bool gathers = kind == Kind::AllGather || kind == Kind::Gather;
  const Operand& share = gathers ? input_ : output_;
  TORCH_CHECK_TYPE(share.isGiven(), name, " needs its ", gathers ? "input." : "output.");
  operation_.dtype = share.dtype;
  operation_.count = share.count;

  // The side with a share for every rank. Only the root of a gather or scatter has one.
  Operand& whole = gathers ? output_ : input_;
  const bool rooted = kind == Kind::Gather || kind == Kind::Scatter;
  if (operation_.isInPlace() || operation_.isPointToPoint() || (rooted && members.rank != operation_.peer)) {
    whole = {};
    return;
  }
  const char* wholeName = gathers ? "output" : "input";
  TORCH_CHECK_TYPE(whole.isGiven(), name, " needs its ", wholeName, " on this rank.");
  TORCH_CHECK_TYPE(whole.dtype == share.dtype, "Expected ", name,
                   "'s output and input to have one dtype, but they are ", nameOf(output_.dtype), " and ",
                   nameOf(input_.dtype), ".");
  if (kind == Kind::AllToAll) {
    operation_.count = 0;
    operation_.inputSplits = sharesOf(input_, std::move(operation_.inputSplits), "input", size);
    operation_.outputSplits = sharesOf(output_, std::move(operation_.outputSplits), "output", size);
    return;
  }
  TORCH_CHECK_INDEX(whole.count == share.count * size, "Expected ", name, "'s ", wholeName, " to have ",
                    share.count * size, " elements (", share.count, " for each of ", size,
                    " ranks), but it has ", whole.count, ".");
}

// GPU work goes on a stream of its own, after what the caller had queued, so it overlaps what the caller
// queues next. It is complete on return, so that any stream may read the result and the tensors may be freed.
void Request::runStaged(Transport& transport, bool onGpu) const {
  if (!inputsReady_) return runThroughCopies(transport, c10::kCPU);
  const c10::Device device = inputsReady_->device();
  const c10::Stream stream = c10::impl::VirtualGuardImpl(c10::kCUDA).getStreamFromGlobalPool(device);
  const c10::StreamGuard guard(stream);
  inputsReady_->block(stream);
  runThroughCopies(transport, onGpu ? device : c10::kCPU);
  stream.synchronize();
}

void Request::runThroughCopies(Transport& transport, c10::Device device) const {
  const auto stage = [&](const Operand& operand) {
    return asTensor(operand).to(device).resolve_conj().resolve_neg().contiguous();
  };
  Operation operation = operation_;
  operation.device = device;
  at::Tensor output, input;
  if (output_.isGiven()) operation.input = operation.output = memoryOf(output = stage(output_));
  if (input_.isGiven()) {
    input = stage(input_);
    if (overlap(memoryOf(input), operation.output)) input = input.clone();
    operation.input = memoryOf(input);
  }
  transport.run(operation);
  if (!output_.isGiven() || operation.kind == Kind::Send) return;
  const at::Tensor target = asTensor(output_);
  if (output.data_ptr() != target.data_ptr()) target.copy_(output);
}

}  // namespace td
