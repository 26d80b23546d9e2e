#include "napi/background.hpp"

#include <deque>
#include <utility>
#include <vector>

namespace td {
namespace {

// The references are raw, since a task may be destroyed on its queue's thread, where Node-API is off limits.
struct Task {
  napi_ref callback = nullptr;
  std::vector<napi_ref> borrowed;
  Result result;
  std::exception_ptr error;

  void callBack(Napi::Env env) {
    const Napi::FunctionReference function(env, callback);  // deletes the reference
    for (const napi_ref reference : borrowed) napi_delete_reference(env, reference);
    Napi::Value failure = env.Null();
    Napi::Value value = env.Undefined();
    try {
      if (error) std::rethrow_exception(error);
      if (result) value = result(env);
    } catch (...) {
      failure = toJsError(env, std::current_exception()).Value();
    }
    function.Call({failure, value});
  }
};

using TaskPtr = std::shared_ptr<Task>;

// The finished tasks of one JavaScript thread, until it runs their callbacks. It does so when its event loop
// turns, or sooner if it asks to. A task may outlive that thread, and then its outcome is dropped.
class FinishedTasks {
 public:
  static std::shared_ptr<FinishedTasks> of(Napi::Env env) {
    thread_local std::shared_ptr<FinishedTasks> tasks;
    if (!tasks || tasks->env_ != napi_env(env)) open(env, tasks = std::make_shared<FinishedTasks>());
    return tasks;
  }

  // Keeps the event loop alive until one more callback has run.
  void expect() {
    if (expected_++ == 0) wakeUp_.Ref(env_);
  }

  // From any thread.
  void add(TaskPtr task) {
    std::lock_guard lock(mutex_);
    if (closed_) return;
    tasks_.push_back(std::move(task));
    // One wake-up at a time, or they would pile up while the event loop is blocked.
    if (std::exchange(wakeUpIsQueued_, true)) return;
    wakeUp_.NonBlockingCall([this](Napi::Env, Napi::Function) {
      std::unique_lock queued(mutex_);
      wakeUpIsQueued_ = false;
      queued.unlock();
      runCallbacks();
    });
  }

  void runCallbacks() {
    while (const TaskPtr task = takeOldest()) {
      const Napi::HandleScope scope(env_);
      if (--expected_ == 0) wakeUp_.Unref(env_);
      task->callBack(env_);
    }
  }

 private:
  static void open(Napi::Env env, const std::shared_ptr<FinishedTasks>& tasks) {
    tasks->env_ = env;
    tasks->wakeUp_ = Napi::ThreadSafeFunction::New(env, Napi::Function(), "torch-distributor", 0, 1);
    tasks->wakeUp_.Unref(env);
    // Cleanup hooks run last to first, so this one runs before Node closes `wakeUp_`.
    env.AddCleanupHook([tasks] {
      std::lock_guard lock(tasks->mutex_);
      tasks->closed_ = true;
      tasks->tasks_.clear();
    });
  }

  TaskPtr takeOldest() {
    std::lock_guard lock(mutex_);
    if (tasks_.empty()) return nullptr;
    TaskPtr task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  napi_env env_ = nullptr;
  Napi::ThreadSafeFunction wakeUp_;
  size_t expected_ = 0;

  std::mutex mutex_;  // guards what follows
  std::deque<TaskPtr> tasks_;
  bool wakeUpIsQueued_ = false;
  bool closed_ = false;
};

void runFinishedCallbacks(Arguments info) { FinishedTasks::of(info.Env())->runCallbacks(); }

}  // namespace

void inBackground(Arguments info, SerialQueue& queue, std::function<Result()> work,
                  std::initializer_list<Napi::Value> borrowed) {
  const Napi::Env env = info.Env();
  const Napi::Value callback = info[info.Length() - 1];
  if (!callback.IsFunction()) throw std::invalid_argument("Expected a callback as the last argument.");
  const auto finished = FinishedTasks::of(env);
  const auto task = std::make_shared<Task>();
  queue.post([finished, task, work = std::move(work)]() -> SerialQueue::Afterwards {
    try {
      task->result = work();
    } catch (...) {
      task->error = std::current_exception();
    }
    return [finished, task] { finished->add(task); };
  });
  finished->expect();
  napi_create_reference(env, callback, 1, &task->callback);
  for (const Napi::Value value : borrowed) {
    if (value.IsObject()) napi_create_reference(env, value, 1, &task->borrowed.emplace_back());
  }
}

void exportBackground(Napi::Object exports) {
  exportFunction<runFinishedCallbacks>(exports, "runFinishedCallbacks");
}

}  // namespace td
