// A tensor's gradient, and the passes that compute it.

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/tensor/callbacks.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

bool requiresGrad(Arguments info) { return toTensor(info[0]).requires_grad(); }
bool isLeaf(Arguments info) { return toTensor(info[0]).is_leaf(); }
void setRequiresGrad(Arguments info) { toTensor(info[0]).requires_grad_(toBool(info[1])); }
Napi::Value detach(Arguments info) { return fromTensor(info.Env(), toTensor(info[0]).detach()); }
void setData(Arguments info) { toTensor(info[0]).set_data(toTensor(info[1])); }
int64_t versionOf(Arguments info) { return toTensor(info[0])._version(); }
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
  const CallbackGuard guard;
  const at::Tensor gradient = toOptionalTensor(info[1]);
  toTensor(info[0]).backward(gradient, /*retain_graph=*/toBool(info[2]), /*create_graph=*/toBool(info[3]));
}

Napi::Value gradients(Arguments info) {
  const CallbackGuard guard;
  const auto found =
      torch::autograd::grad(toVector(info[0], toTensor), toVector(info[1], toTensor),
                            toVector(info[2], toOptionalTensor), /*retain_graph=*/toBool(info[3]),
                            /*create_graph=*/toBool(info[4]), /*allow_unused=*/toBool(info[5]));
  return toArray(info.Env(), found, [&](const at::Tensor& grad) { return fromTensor(info.Env(), grad); });
}

Napi::Value gradFnName(Arguments info) {
  const at::Tensor tensor = toTensor(info[0]);
  const auto node = tensor.grad_fn();
  if (!node) return info.Env().Null();
  return Napi::String::New(info.Env(), customFunctionName(tensor).value_or(node->name()));
}

}  // namespace

void exportAutograd(Napi::Object exports) {
  exportFunction<requiresGrad>(exports, "requiresGrad");
  exportFunction<isLeaf>(exports, "isLeaf");
  exportFunction<setRequiresGrad>(exports, "setRequiresGrad");
  exportFunction<detach>(exports, "detach");
  exportFunction<setData>(exports, "setData");
  exportFunction<versionOf>(exports, "versionOf");
  exportFunction<gradOf>(exports, "gradOf");
  exportFunction<setGrad>(exports, "setGrad");
  exportFunction<backward>(exports, "backward");
  exportFunction<gradients>(exports, "gradients");
  exportFunction<gradFnName>(exports, "gradFnName");
}

}  // namespace td
