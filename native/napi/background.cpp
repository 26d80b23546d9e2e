#include "napi/background.hpp"

#include <vector>

#include "napi/exports.hpp"

namespace td {
namespace {

struct Pending {
  Napi::Promise::Deferred promise;
  std::vector<napi_ref> borrowed;
  Result result;
  std::exception_ptr error;

  void settle(Napi::Env env) {
    for (const napi_ref reference : borrowed) napi_delete_reference(env, reference);
    try {
      if (error) std::rethrow_exception(error);
      promise.Resolve(result ? result(env) : env.Undefined());
    } catch (...) {
      promise.Reject(toJsError(env, std::current_exception()).Value());
    }
  }
};

// The way back to one JavaScript thread. A task may outlive that thread, and then its outcome is dropped.
class Inbox {
 public:
  static std::shared_ptr<Inbox> of(Napi::Env env) {
    thread_local std::shared_ptr<Inbox> inbox;
    if (!inbox || inbox->env_ != napi_env(env)) open(env, inbox = std::make_shared<Inbox>());
    return inbox;
  }

  void expect() {
    if (expected_++ == 0) channel_.Ref(env_);
  }

  void deliver(const std::shared_ptr<Pending>& pending) {
    std::lock_guard lock(mutex_);
    if (closed_) return;
    channel_.NonBlockingCall([this, pending](Napi::Env env, Napi::Function) {
      if (--expected_ == 0) channel_.Unref(env);
      pending->settle(env);
    });
  }

 private:
  static void open(Napi::Env env, const std::shared_ptr<Inbox>& inbox) {
    inbox->env_ = env;
    inbox->channel_ = Napi::ThreadSafeFunction::New(env, Napi::Function(), "torch-distributor", 0, 1);
    inbox->channel_.Unref(env);
    // Hooks run last to first, so this one comes before Node closes the channel.
    env.AddCleanupHook([inbox] {
      std::lock_guard lock(inbox->mutex_);
      inbox->closed_ = true;
    });
  }

  napi_env env_ = nullptr;
  Napi::ThreadSafeFunction channel_;
  size_t expected_ = 0;
  std::mutex mutex_;
  bool closed_ = false;
};

}  // namespace

Napi::Promise inBackground(Napi::Env env, SerialQueue& queue, std::function<Result()> work,
                           std::initializer_list<Napi::Value> borrowed) {
  const auto inbox = Inbox::of(env);
  const auto pending = std::make_shared<Pending>(Pending{Napi::Promise::Deferred::New(env)});
  queue.post([inbox, pending, work = std::move(work)]() -> SerialQueue::Afterwards {
    try {
      pending->result = work();
    } catch (...) {
      pending->error = std::current_exception();
    }
    return [inbox, pending] { inbox->deliver(pending); };
  });
  inbox->expect();
  for (const Napi::Value value : borrowed) {
    if (value.IsObject()) napi_create_reference(env, value, 1, &pending->borrowed.emplace_back());
  }
  return pending->promise.Promise();
}

}  // namespace td
