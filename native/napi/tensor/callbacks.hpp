#pragma once

#include <ATen/core/Tensor.h>
#include <napi.h>

#include <memory>
#include <optional>
#include <vector>

namespace td {

struct CallbackThread;

// A JavaScript function that an autograd graph can call. lib/torch/autograd/callbacks.ts keeps the function
// under a number, and we hold only that, since a graph may be freed on a thread that must not touch
// JavaScript.
class GraphCallback {
 public:
  struct Answer {
    std::vector<at::Tensor> tensors;
    std::optional<int64_t> number;
  };

  // For the calling thread's JavaScript. Unless `isOwned` is false, the function is forgotten when this goes.
  explicit GraphCallback(int64_t id, bool isOwned = true);
  ~GraphCallback() { release(); }
  GraphCallback(const GraphCallback&) = delete;

  // Throws if the function did. JavaScript has kept its error, and throws that in place of ours.
  Answer operator()(const std::vector<at::Tensor>& arguments) const;

  // A closure often holds its own node's output, which no collector can see. This breaks that cycle.
  void release();
  bool isReleased() const { return isReleased_; }

 private:
  const std::shared_ptr<CallbackThread> thread_;
  const int64_t id_;
  const bool isOwned_;
  bool isReleased_ = false;
};

// On a GPU, autograd has threads of its own. While this lives, a backward pass that may call JavaScript does
// without them.
class CallbackGuard {
 public:
  CallbackGuard();
  ~CallbackGuard();

 private:
  const bool wasMultithreaded_;
};

// The name of a custom function's node, or nothing for any other.
std::optional<std::string> customFunctionName(const at::Tensor& output);

}  // namespace td
