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

  Bytes bytes;  // empty if the tensor must be staged: copied to contiguous memory and back
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  int64_t count = 0;
  at::Tensor tensor;

  bool isGiven() const { return dtype != c10::ScalarType::Undefined; }
  bool isOnGpu() const { return tensor.defined() && tensor.is_cuda(); }
  bool needsStaging() const { return count > 0 && bytes.empty(); }
};

// An operation with the caller's own buffers. It checks their sizes, and keeps the tensors alive until it has
// run.
class Request {
 public:
  // Fills in the buffers, dtype and count of `operation`. In-place collectives, send and recv have only an
  // `output`.
  Request(Operation operation, Operand output, Operand input, const Membership& members);

  const Operation& operation() const { return operation_; }
  bool isOnGpu() const { return output_.isOnGpu() || input_.isOnGpu(); }

  // Whether `operation()` can go to a host transport as it is.
  bool isDirect() const { return direct_; }

  // Runs it through contiguous copies, on the GPU or else in host memory.
  void runStaged(Transport& transport, bool onGpu) const;

 private:
  void checkSizes(const Membership& members);
  void runThroughCopies(Transport& transport, c10::Device device) const;

  Operation operation_;
  Operand output_;
  Operand input_;
  bool direct_;
  std::shared_ptr<c10::Event> inputsReady_;  // on the caller's CUDA stream
};

}  // namespace td
