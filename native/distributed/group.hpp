#pragma once

#include <map>
#include <tuple>

#include "distributed/progress.hpp"
#include "distributed/request.hpp"
#include "support/serial_queue.hpp"

namespace td {

// A process group. It runs operations in order on its transports, and refuses new ones after a failure.
//
// Collectives share one queue, whether they come from a Sync call, an async one or DistributedDataParallel.
// Sends and receives have a queue for each peer, tag and direction. Only one thread at a time submits work.
class Group {
 public:
  // `gpu` may be null. CUDA tensors then go through host memory, as they always do in a send.
  // `progress`, if given, must last until the group is closed or abandoned.
  Group(TransportPtr host, TransportPtr gpu, Milliseconds limit, Progress* progress = nullptr)
      : members(host->members),
        timeout(limit),
        host_(std::move(host)),
        gpu_(std::move(gpu)),
        progress_(progress ? *progress : unreadProgress_) {}

  // Throws once the group is closed, or has failed.
  SerialQueue& queueFor(const Operation& operation);

  // Runs on the calling thread, after all that is queued.
  void runNow(const Request& request);

  // Runs on the calling thread if that takes only microseconds. If not, the request must be queued next.
  bool tryNow(const Request& request);

  // Call it only from a task on `queueFor(request.operation())`.
  void execute(const Request& request);

  // Throws if one of `ranks` is known to be gone.
  void checkPresent(const std::vector<int>& ranks);

  // Refuses new work, and returns the rest of closing, which blocks: it waits for queued collectives and
  // sends, cancels receives, and frees the transports.
  std::function<void()> beginClosing();

  // Cancels what it can and waits for the rest, after which no borrowed memory is touched.
  void abandon();

  const Membership members;
  const Milliseconds timeout;

 private:
  template <typename Action>
  auto failingOnError(Action action);
  void checkUsable();
  void fail(const char* code, const std::string& reason);

  TransportPtr host_;
  TransportPtr gpu_;
  Progress unreadProgress_;
  Progress& progress_;
  SerialQueue collectives_;
  std::map<std::tuple<Kind, int, int>, SerialQueue> transfers_;
  size_t transfersBeforePruning_ = 64;
  bool closing_ = false;

  std::mutex mutex_;  // guards the failure, and the transports while they are being freed
  std::atomic<bool> failed_{false};
  const char* failureCode_ = nullptr;
  std::string failure_;
};

using GroupPtr = std::shared_ptr<Group>;

}  // namespace td
