// What a tensor can do that is not an operator: its bytes, its description, its gradient and its lifetime.

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <cstring>

#include "edge/exports.hpp"
#include "edge/values.hpp"
#include "tensor/table.hpp"

namespace td {
namespace {

void checkByteCount(const at::Tensor& tensor, size_t bytes) {
  TORCH_CHECK_TYPE(tensor.nbytes() == bytes, "A tensor of shape ", tensor.sizes(), " and type ",
                   tensor.scalar_type(), " has ", tensor.nbytes(), " bytes, not ", bytes, ".");
}

Napi::Value tensorFromBytes(Arguments info) {
  const auto dtype = toInt(info[1]);
  TORCH_CHECK_TYPE(dtype >= 0 && dtype < static_cast<int>(at::ScalarType::Undefined), "Unknown dtype.");
  at::Tensor tensor = at::empty(toVector(info[2], toInt64), static_cast<at::ScalarType>(dtype));
  const auto bytes = toBytes(info[0]);
  checkByteCount(tensor, bytes.size());
  if (!bytes.empty()) std::memcpy(tensor.data_ptr(), bytes.data(), bytes.size());
  return fromTensor(info.Env(), std::move(tensor));
}

void copyTensorBytes(Arguments info) {
  const at::Tensor tensor = toTensor(info[0]);
  const auto bytes = toBytes(info[1]);
  checkByteCount(tensor, bytes.size());
  if (!bytes.empty()) at::from_blob(bytes.data(), tensor.sizes(), tensor.dtype()).copy_(tensor.detach());
}

Napi::Value shapeOf(Arguments info) {
  return toArray(info.Env(), toTensor(info[0]).sizes(), [](int64_t size) { return size; });
}

int dtypeOf(Arguments info) { return static_cast<int>(toTensor(info[0]).scalar_type()); }
std::string deviceOf(Arguments info) { return toTensor(info[0]).device().str(); }
bool requiresGrad(Arguments info) { return toTensor(info[0]).requires_grad(); }
bool isLeaf(Arguments info) { return toTensor(info[0]).is_leaf(); }
void setRequiresGrad(Arguments info) { toTensor(info[0]).requires_grad_(toBool(info[1])); }
void setData(Arguments info) { toTensor(info[0]).set_data(toTensor(info[1])); }
Napi::Value gradOf(Arguments info) { return fromTensor(info.Env(), toTensor(info[0]).grad()); }

void setGrad(Arguments info) {
  const at::Tensor tensor = toTensor(info[0]);
  if (info[1].IsNull()) return tensor.mutable_grad().reset();
  const at::Tensor grad = toTensor(info[1]);
  TORCH_CHECK_TYPE(!grad.is_same(tensor), "A tensor cannot be its own gradient.");
  TORCH_CHECK_TYPE(
      grad.sizes() == tensor.sizes() && grad.dtype() == tensor.dtype() && grad.device() == tensor.device(),
      "Expected the gradient to match its tensor (", tensor.toString(), tensor.sizes(), "), but received ",
      grad.toString(), grad.sizes(), ".");
  tensor.mutable_grad() = grad;
}

void backward(Arguments info) {
  const at::Tensor gradient = info[1].IsNull() ? at::Tensor() : toTensor(info[1]);
  toTensor(info[0]).backward(gradient, /*retain_graph=*/toBool(info[2]), /*create_graph=*/toBool(info[3]));
}

int64_t watchTensor(Arguments info) {
  auto& table = TensorTable::of(info.Env());
  table.watch(toInt(info[0]), info[1]);
  return table.heldBytes();
}

void releaseTensor(Arguments info) { TensorTable::of(info.Env()).release(toInt(info[0])); }

int64_t sweepTensors(Arguments info) {
  auto& table = TensorTable::of(info.Env());
  table.sweep(toBool(info[0]));
  return table.heldBytes();
}

}  // namespace

void exportTensors(Napi::Object exports) {
  exportFunction<tensorFromBytes>(exports, "tensorFromBytes");
  exportFunction<copyTensorBytes>(exports, "copyTensorBytes");
  exportFunction<shapeOf>(exports, "shapeOf");
  exportFunction<dtypeOf>(exports, "dtypeOf");
  exportFunction<deviceOf>(exports, "deviceOf");
  exportFunction<requiresGrad>(exports, "requiresGrad");
  exportFunction<isLeaf>(exports, "isLeaf");
  exportFunction<setRequiresGrad>(exports, "setRequiresGrad");
  exportFunction<setData>(exports, "setData");
  exportFunction<gradOf>(exports, "gradOf");
  exportFunction<setGrad>(exports, "setGrad");
  exportFunction<backward>(exports, "backward");
  exportFunction<watchTensor>(exports, "watchTensor");
  exportFunction<releaseTensor>(exports, "releaseTensor");
  exportFunction<sweepTensors>(exports, "sweepTensors");
}

}  // namespace td
