#include "napi/tensor/callbacks.hpp"

#include <c10/core/AutogradState.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/values.hpp"

namespace td {

struct CallbackThread {
  const std::thread::id id = std::this_thread::get_id();
  napi_env env = nullptr;
  napi_ref dispatcher =
      nullptr;  // null before the first callback, and once the thread's JavaScript has ended
  std::optional<GraphCallback::Answer> answer;
  std::atomic<int64_t> numLive{0};

  std::mutex mutex;
  std::vector<int64_t> released;
};

namespace {

const std::shared_ptr<CallbackThread>& thisThread() {
  thread_local const auto thread = std::make_shared<CallbackThread>();
  return thread;
}

void setCallbackDispatcher(Arguments info) {
  CallbackThread& thread = *thisThread();
  TORCH_CHECK(info[0].IsFunction(), "Expected a function.");
  if (thread.dispatcher) napi_delete_reference(thread.env, thread.dispatcher);
  if (!thread.env) info.Env().AddCleanupHook([shared = thisThread()] { shared->dispatcher = nullptr; });
  thread.env = info.Env();
  napi_create_reference(thread.env, info[0], 1, &thread.dispatcher);
}

// A call, and not the dispatcher's result, so that JavaScript can dispose of the tensors before it returns.
void answerCallback(Arguments info) {
  GraphCallback::Answer answer{toVector(info[0], toOptionalTensor)};
  if (info[1].IsNumber()) answer.number = toInt64(info[1]);
  thisThread()->answer = std::move(answer);
}

Napi::Value takeReleasedCallbacks(Arguments info) {
  CallbackThread& thread = *thisThread();
  std::vector<int64_t> ids;
  {
    std::lock_guard lock(thread.mutex);
    ids.swap(thread.released);
  }
  return toArray(info.Env(), ids, [](int64_t id) { return id; });
}

}  // namespace

GraphCallback::GraphCallback(int64_t id, bool isOwned) : thread_(thisThread()), id_(id), isOwned_(isOwned) {
  ++thread_->numLive;
}

void GraphCallback::release() {
  if (std::exchange(isReleased_, true)) return;
  --thread_->numLive;
  if (!isOwned_) return;
  std::lock_guard lock(thread_->mutex);
  thread_->released.push_back(id_);
}

GraphCallback::Answer GraphCallback::operator()(const std::vector<at::Tensor>& arguments) const {
  TORCH_CHECK(thread_->id == std::this_thread::get_id() && thread_->dispatcher,
              "A hook or a custom function can run only on the thread that made it, and at most 60 backward "
              "passes deep.");
  const Napi::Env env(thread_->env);
  const Napi::HandleScope scope(env);
  const napi_value values[] = {
      Napi::Number::New(env, static_cast<double>(id_)),
      toArray(env, arguments, [&](const at::Tensor& tensor) { return fromTensor(env, tensor); })};
  napi_value dispatcher = nullptr;
  napi_get_reference_value(env, thread_->dispatcher, &dispatcher);
  thread_->answer.reset();
  if (napi_call_function(env, env.Undefined(), dispatcher, 2, values, nullptr) != napi_ok) {
    napi_value overflow = nullptr;  // The dispatcher catches all else.
    napi_get_and_clear_last_exception(env, &overflow);
    TORCH_CHECK(false, "A hook or a custom function could not be called. The call stack may be full.");
  }
  TORCH_CHECK(thread_->answer, "A hook or a custom function threw an error.");
  return *std::exchange(thread_->answer, std::nullopt);
}

CallbackGuard::CallbackGuard()
    : wasMultithreaded_(c10::AutogradState::get_tls_state().get_multithreading_enabled()) {
  if (thisThread()->numLive > 0) c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

CallbackGuard::~CallbackGuard() {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(wasMultithreaded_);
}

void exportCallbacks(Napi::Object exports) {
  exportFunction<setCallbackDispatcher>(exports, "setCallbackDispatcher");
  exportFunction<answerCallback>(exports, "answerCallback");
  exportFunction<takeReleasedCallbacks>(exports, "takeReleasedCallbacks");
}

}  // namespace td
