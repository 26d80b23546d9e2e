#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace td {

// Runs blocking tasks in order, on a thread that exists only while there is work. A task may wait a long time
// for a peer, so it must not occupy a shared pool such as libuv's four threads.
class SerialQueue {
 public:
  // What to do once the task no longer counts as pending, such as telling whoever waits for it.
  using Afterwards = std::function<void()>;
  using Task = std::function<Afterwards()>;

  // A task must not throw.
  void post(Task task);

  bool isIdle() const { return state_->pending.load(std::memory_order_acquire) == 0; }
  void drain() const;

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Task> tasks;
    std::atomic<size_t> pending{0};
    bool hasThread = false;
  };

  static void work(const std::shared_ptr<State>& state);

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace td
