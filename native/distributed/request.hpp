#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <optional>

#include "distributed/transport.hpp"

namespace td {

// A caller's buffer: borrowed memory, or a tensor of any layout on any device.
struct Operand {
  Operand() = default;
  Operand(Bytes memory, c10::ScalarType type)
      : bytes(memory), dtype(type), count(static_cast<int64_t>(memory.size() / c10::elementSize(type))) {}
  explicit Operand(const at::Tensor& source);

  Bytes bytes;  // empty if the tensor has to be staged
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  int64_t count = 0;
  at::Tensor tensor;

  bool isGiven() const { return dtype != c10::ScalarType::Undefined; }
  bool isOnGpu() const { return tensor.defined() && tensor.is_cuda(); }
  bool needsStaging() const { return count > 0 && bytes.empty(); }
};

// An operation as the caller put it, checked, and holding its tensors until it has run.
class Request {
 public:
  // `call` brings all but the buffers, their dtype and count. In-place calls and sends have only an `output`.
  Request(Call call, Operand output, Operand input, const Membership& members);

  const Call& call() const { return call_; }
  bool isOnGpu() const { return output_.isOnGpu() || input_.isOnGpu(); }

  // Whether `call()` can go to a host transport as it is.
  bool isDirect() const { return direct_; }

  // Runs it through contiguous copies, on the GPU or else in host memory.
  void runStaged(Transport& transport, bool onGpu) const;

 private:
  void checkSizes(const Membership& members);
  void runThroughCopies(Transport& transport, c10::Device device) const;

  Call call_;
  Operand output_;
  Operand input_;
  bool direct_;
  std::shared_ptr<c10::Event> inputsReady_;  // on the caller's CUDA stream
};

}  // namespace td
