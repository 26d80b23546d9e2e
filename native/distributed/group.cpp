#include "distributed/group.hpp"

#include "support/errors.hpp"

namespace td {

// A mismatch leaves the ranks in step. After any other failure nobody knows how far the peers got.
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

SerialQueue& Group::queueFor(const Call& call) {
  if (closing_) {
    throw CodedError(kGroupClosed,
                     "This process group has been destroyed. Make another with initProcessGroup().");
  }
  checkUsable();
  if (!call.isPointToPoint()) return collectives_;
  // A program may use each tag only once.
  if (transfers_.size() >= transfersBeforePruning_) {
    std::erase_if(transfers_, [](const auto& entry) { return entry.second.isIdle(); });
    transfersBeforePruning_ = 2 * transfers_.size() + 64;
  }
  return transfers_[{call.kind, call.peer, call.tag}];
}

void Group::runNow(const Request& request) {
  queueFor(request.call()).drain();
  execute(request);
}

bool Group::tryNow(const Request& request) {
  const Call& call = request.call();
  if (!queueFor(call).isIdle() || !request.isDirect() || call.isPointToPoint()) return false;
  return failingOnError([&] { return host_->tryRun(call); });
}

void Group::execute(const Request& request) {
  checkUsable();
  failingOnError([&] {
    if (request.isDirect()) return host_->run(request.call());
    const bool onGpu = gpu_ && request.isOnGpu() && !request.call().isPointToPoint();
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
