#include "distributed/group.hpp"

#include "support/errors.hpp"

namespace td {

// All ranks see a mismatch at the same point, so the group can go on. After any other error the peers may be
// anywhere in the operation, so the group is marked as failed.
template <typename Action>
auto Group::failingOnError(Action action) {
  try {
    return action();
  } catch (const CodedError& error) {
    if (!error.is(kMismatch)) fail(error.code(), error.what());
    throw;
  } catch (const std::exception& error) {
    const std::string text = error.what();
    fail(kGroupClosed, text.substr(0, text.find('\n')));
    throw;
  }
}

void Group::fail(const char* code, const std::string& reason) {
  std::lock_guard lock(mutex_);
  if (failed_) return;
  failureCode_ = code;
  failure_ = reason;
  failed_ = true;
  host_->leave(reason);
  if (gpu_) gpu_->leave(reason);
}

void Group::checkUsable() {
  if (failed_) throw CodedError(failureCode_, "This process group can no longer be used. " + failure_);
}

SerialQueue& Group::queueFor(const Operation& operation) {
  if (closing_) {
    throw CodedError(kGroupClosed,
                     "This process group has been destroyed. Make another with initProcessGroup().");
  }
  checkUsable();
  if (!operation.isPointToPoint()) return collectives_;
  // Idle queues are dropped now and then, or a program that uses a new tag for each message would leak them.
  if (transfers_.size() >= transfersBeforePruning_) {
    std::erase_if(transfers_, [](const auto& entry) { return entry.second.isIdle(); });
    transfersBeforePruning_ = 2 * transfers_.size() + 64;
  }
  return transfers_[{operation.kind, operation.peer, operation.tag}];
}

void Group::runNow(const Request& request) {
  queueFor(request.operation()).drain();
  execute(request);
}

bool Group::tryNow(const Request& request) {
  const Operation& operation = request.operation();
  if (!queueFor(operation).isIdle() || !request.isDirect() || operation.isPointToPoint()) return false;
  const bool isDone = failingOnError([&] { return host_->tryRun(operation); });
  if (isDone) progress_.collectives.countOne();
  return isDone;
}

void Group::execute(const Request& request) {
  checkUsable();
  const Progress::Running running(progress_, request.operation());
  failingOnError([&] {
    if (request.isDirect()) return host_->run(request.operation());
    const bool onGpu = gpu_ && request.isOnGpu() && !request.operation().isPointToPoint();
    request.runStaged(onGpu ? *gpu_ : *host_, onGpu);
  });
}

void Group::checkPresent(const std::vector<int>& ranks) {
  if (!closing_) host_->checkPresent(ranks);
}

std::function<void()> Group::beginClosing() {
  closing_ = true;
  return [this] {
    collectives_.drain();
    for (const auto& [key, queue] : transfers_) {
      if (std::get<Kind>(key) == Kind::Send) queue.drain();
    }
    if (gpu_ && !failed_) gpu_->shutDown();
    abandon();
    std::lock_guard lock(mutex_);
    host_.reset();
    gpu_.reset();
  };
}

void Group::abandon() {
  fail(kGroupClosed, "It has exited, or destroyed the group.");
  collectives_.drain();
  for (const auto& [key, queue] : transfers_) queue.drain();
}

}  // namespace td
