// Where JavaScript takes part in an autograd graph: custom functions, hooks on gradients, and saved tensors.

#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/saved_variable_hooks.h>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/tensor/callbacks.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

using Tensors = std::vector<at::Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::get_current_graph_task_keep_graph;

struct Backward final : torch::CustomClassHolder {
  Backward(int64_t id, std::string function) : callback(id), name(std::move(function)) {}
  GraphCallback callback;
  const std::string name;
};

// JavaScript has run the function's forward pass already. This is what came of it.
struct ForwardPass {
  c10::intrusive_ptr<Backward> backward;
  Tensors outputs, saved, dirty, nonDifferentiable;
  bool materializesGrads;
};

Backward& backwardOf(const AutogradContext& context) {
  return static_cast<Backward&>(*context.saved_data.at("backward").toCapsule());
}

struct CustomFunction : torch::autograd::Function<CustomFunction> {
  static Tensors forward(AutogradContext* context, at::TensorList, const ForwardPass& pass) {
    context->saved_data["backward"] = c10::IValue::make_capsule(pass.backward);
    context->save_for_backward(pass.saved);
    context->mark_dirty(pass.dirty);
    context->mark_non_differentiable(pass.nonDifferentiable);
    context->set_materialize_grads(pass.materializesGrads);
    return pass.outputs;
  }

  // The callback gets the gradients, and then the saved tensors.
  static Tensors backward(AutogradContext* context, Tensors arguments) {
    for (at::Tensor& saved : context->get_saved_variables()) arguments.push_back(std::move(saved));
    GraphCallback& callback = backwardOf(*context).callback;
    Tensors gradients = callback(arguments).tensors;
    if (!get_current_graph_task_keep_graph()) callback.release();
    gradients.emplace_back();  // for `pass`
    return gradients;
  }
};

// (callback, name, inputs, { outputs, saved, dirty, nonDifferentiable, materializesGrads })
Napi::Value recordFunction(Arguments info) {
  const auto backward = c10::make_intrusive<Backward>(toInt64(info[0]), toString(info[1]));
  const auto fields = info[3].As<Napi::Object>();
  const auto list = [&](const char* name) { return toVector(fields.Get(name), toOptionalTensor); };
  const ForwardPass pass{backward,      list("outputs"),           list("saved"),
                         list("dirty"), list("nonDifferentiable"), toBool(fields.Get("materializesGrads"))};
  const Tensors inputs = toVector(info[2], toTensor);
  return toArray(info.Env(), CustomFunction::apply(at::TensorList(inputs), pass),
                 [&](const at::Tensor& output) { return fromTensor(info.Env(), output); });
}

// (callback, tensor)
int64_t addGradientHook(Arguments info) {
  const auto callback = std::make_shared<GraphCallback>(toInt64(info[0]));
  const at::Tensor tensor = toTensor(info[1]);
  return tensor.register_hook(
      [callback, isLeaf = tensor.is_leaf()](const at::Tensor& gradient) -> at::Tensor {
        if (!gradient.defined() || callback->isReleased()) return {};
        const Tensors replacement = (*callback)({gradient}).tensors;
        if (!isLeaf && !get_current_graph_task_keep_graph()) callback->release();
        return replacement.empty() ? at::Tensor() : replacement[0];
      });
}

void removeGradientHook(Arguments info) { toTensor(info[0]).remove_hook(toInt(info[1])); }

// Sees each tensor that autograd saves, and may answer with a callback that will make it again.
thread_local std::optional<int64_t> packer;

class SavedTensor final : public torch::autograd::SavedVariableHooks {
 public:
  void call_pack_hook(const at::Tensor& tensor) override {
    // Without its node, which owns us.
    const at::Tensor data = tensor.tensor_data();
    if (const auto id = GraphCallback(*packer, /*isOwned=*/false)({data}).number) {
      unpacker_.emplace(*id);
    } else {
      kept_ = data;
      version_ = data._version();
    }
  }

  at::Tensor call_unpack_hook() override {
    if (unpacker_) return (*unpacker_)({}).tensors.at(0);
    // Autograd leaves this check to the hooks.
    TORCH_CHECK(
        kept_._version() == version_,
        "one of the variables needed for gradient computation has been modified by an inplace operation: [",
        kept_.toString(), " ", kept_.sizes(), "]. Hint: enable anomaly detection");
    return kept_;
  }

 private:
  std::optional<GraphCallback> unpacker_;
  at::Tensor kept_;
  int64_t version_ = 0;
};

// libtorch takes hooks for saved tensors only from its engine, as Python's own engine gives them.
class PackingEngine final : public torch::autograd::Engine {
 public:
  static Engine& get() {
    static auto& engine =
        *new PackingEngine;  // never destroyed, as its threads may outlive static destructors
    return engine;
  }

  std::unique_ptr<torch::autograd::SavedVariableHooks> get_default_saved_variable_hooks() override {
    return packer ? std::make_unique<SavedTensor>() : nullptr;
  }
};

void setSavedTensorPacker(Arguments info) {
  torch::autograd::set_default_engine_stub(PackingEngine::get);
  packer = info[0].IsNull() ? std::nullopt : std::optional(toInt64(info[0]));
}

}  // namespace

std::optional<std::string> customFunctionName(const at::Tensor& output) {
  const auto* node = dynamic_cast<const torch::autograd::CppNode<CustomFunction>*>(output.grad_fn().get());
  return node ? std::optional(backwardOf(node->ctx_).name + "Backward") : std::nullopt;
}

void exportGraphHooks(Napi::Object exports) {
  exportFunction<recordFunction>(exports, "recordFunction");
  exportFunction<addGradientHook>(exports, "addGradientHook");
  exportFunction<removeGradientHook>(exports, "removeGradientHook");
  exportFunction<setSavedTensorPacker>(exports, "setSavedTensorPacker");
}

}  // namespace td
