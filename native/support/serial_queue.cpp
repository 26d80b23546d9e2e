#include "support/serial_queue.hpp"

#include <thread>
#include <utility>

namespace td {
namespace {

// Long enough for a training loop to keep its thread from one step to the next.
constexpr std::chrono::milliseconds kIdleTimeout{250};

}  // namespace

void SerialQueue::post(Task task) {
  {
    std::lock_guard lock(state_->mutex);
    if (!state_->hasThread) std::thread(work, state_).detach();
    state_->hasThread = true;
    state_->tasks.push_back(std::move(task));
    ++state_->pending;
  }
  state_->changed.notify_all();
}

void SerialQueue::drain() const {
  if (isIdle()) return;
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [this] { return isIdle(); });
}

void SerialQueue::work(const std::shared_ptr<State>& state) {
  std::unique_lock lock(state->mutex);
  while (state->changed.wait_for(lock, kIdleTimeout, [&] { return !state->tasks.empty(); })) {
    Task task = std::move(state->tasks.front());
    state->tasks.pop_front();
    lock.unlock();
    Afterwards afterwards = task();
    task = nullptr;

    lock.lock();
    --state->pending;
    lock.unlock();
    state->changed.notify_all();
    std::exchange(afterwards, nullptr)();
    lock.lock();
  }
  state->hasThread = false;
}

}  // namespace td
