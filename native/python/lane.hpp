#pragma once

#include <c10/core/InferenceMode.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "support/serial_queue.hpp"

namespace td::python {

using Tensors = std::vector<at::Tensor>;

// One call of torch.distributed, and the Work that Python waits on.
class Call : public c10d::Work {
 public:
  Call(Tensors results, std::function<void()> action)
      : results_(std::move(results)), action_(std::move(action)) {}

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return future_; }
  Tensors result() override { return results_; }

 private:
  friend class Lane;

  void run() {
    try {
      // Any tensor may be written to in this mode, whichever mode the caller was in.
      const c10::InferenceMode noAutograd;
      std::exchange(action_, nullptr)();
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  // Runs the future's callbacks, which may be the user's Python.
  void complete() {
    error_ ? future_->setError(error_) : future_->markCompleted(results_);
    finish(error_);
  }

  const Tensors results_;
  std::function<void()> action_;
  bool isTaken_ = false;  // guarded by its lane's `running_`
  std::exception_ptr error_;
  const c10::intrusive_ptr<c10::ivalue::Future> future_ =
      c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
};

using CallPtr = c10::intrusive_ptr<Call>;

// Runs calls one at a time, in the order in which any threads added them. A thread that needs a call's result
// runs it, and those before it, itself: waking another thread would take longer than a small collective does.
class Lane : public std::enable_shared_from_this<Lane> {
 public:
  void add(CallPtr call) {
    const std::lock_guard lock(mutex_);
    pending_.push_back(std::move(call));
  }

  // Returns once `call` has run, though another thread may yet have to complete it.
  void runThrough(const Call& call) {
    for (;;) {
      std::unique_lock running(running_);
      if (call.isTaken_) return;
      const CallPtr next = takeFirst();
      next->run();
      running.unlock();
      const Lane* const outer = std::exchange(completing_, this);
      next->complete();
      completing_ = outer;
    }
  }

  void runInBackground(CallPtr call) {
    queue_.post([lane = shared_from_this(), call = std::move(call)]() -> SerialQueue::Afterwards {
      lane->runThrough(*call);
      return [] {};
    });
  }

  // Whether this thread is in a callback of one of our calls.
  bool isInCallback() const { return completing_ == this; }

  bool isIdle() const { return queue_.isIdle(); }
  void drain() const { queue_.drain(); }

 private:
  CallPtr takeFirst() {
    const std::lock_guard lock(mutex_);
    CallPtr first = std::move(pending_.front());
    pending_.pop_front();
    first->isTaken_ = true;
    return first;
  }

  static inline thread_local const Lane* completing_ = nullptr;

  std::mutex running_;
  std::mutex mutex_;  // guards `pending_`
  std::deque<CallPtr> pending_;
  SerialQueue queue_;
};

using LanePtr = std::shared_ptr<Lane>;

}  // namespace td::python
