#pragma once

#include <thread>

#include "distributed/group.hpp"
#include "distributed/shm/transport.hpp"
#include "python/lane.hpp"
#include "support/errors.hpp"

namespace td::python {

using SharedMemory = std::shared_ptr<shm::SharedMemoryTransport>;

// A group's sends and receives, with Gloo's rules: a message goes to the earliest receive that fits its tag
// and its source, and the timeout starts when Python waits.
class Transfers {
 public:
  static constexpr int kAnyRank = -1;

  Transfers(GroupPtr group, SharedMemory transport)
      : group_(std::move(group)), transport_(std::move(transport)) {}

  CallPtr start(Kind kind, const at::Tensor& tensor, int peer, int tag, Milliseconds timeout) {
    const Operand buffer(tensor);
    const auto requestFor = [group = group_, kind, buffer, tag](int rank) {
      Operation operation{{.kind = kind, .peer = rank}};
      operation.tag = tag;
      operation.timeout = std::chrono::years(10);
      return Request(operation, buffer, {}, group->members);
    };
    const Request request = requestFor(peer == kAnyRank ? 0 : peer);
    const auto source = std::make_shared<int>(peer);

    const std::lock_guard lock(mutex_);
    std::function<void()> action;
    if (peer == kAnyRank) {
      std::vector<CallPtr> earlier;
      for (int rank = 0; rank < group_->members.size(); ++rank) earlier.push_back(last(kind, rank, tag));
      action = [group = group_, transport = transport_, earlier, tag, source, requestFor] {
        *source = waitForSender(*transport, earlier, tag);
        group->execute(requestFor(*source));
      };
    } else {
      action = [group = group_, earlier = last(kind, kAnyRank, tag), request] {
        if (earlier) earlier->getFuture()->wait();
        group->execute(request);
      };
    }

    const CallPtr call =
        c10::make_intrusive<Transfer>(buffer.tensor, std::move(action), group_, kind, source, timeout);
    Route& route = routeFor({kind, peer, tag});
    route.last = call;
    route.lane->add(call);
    route.lane->runInBackground(call);
    return call;
  }

  bool isIdle() {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(routes_, [](const auto& route) { return route.second.lane->isIdle(); });
  }

  void drain() {
    std::unique_lock lock(mutex_);
    const auto routes = std::exchange(routes_, {});
    lock.unlock();
    for (const auto& [key, route] : routes) route.lane->drain();
  }

 private:
  class Transfer final : public Call {
   public:
    Transfer(const at::Tensor& tensor, std::function<void()> action, GroupPtr group, Kind kind,
             std::shared_ptr<int> peer, Milliseconds timeout)
        : Call({tensor}, std::move(action)),
          group_(std::move(group)),
          kind_(kind),
          namedPeer_(*peer),
          peer_(std::move(peer)),
          timeout_(timeout) {}

    int sourceRank() const override { return *peer_; }

    bool wait(Milliseconds timeout) override {
      if (timeout == kNoTimeout) timeout = timeout_;
      std::unique_lock lock(mutex_);
      const bool inTime = cv_.wait_for(lock, timeout, [this] { return completed_; });
      lock.unlock();
      if (inTime) return Call::wait(kNoTimeout);
      // Part of the message may have gone, so the group cannot go on. Nor can Gloo's.
      group_->abandon();
      const std::string peer = namedPeer_ == kAnyRank ? "any rank" : group_->members.name(namedPeer_);
      throw CodedError(kTimeout, "Timed out after " + std::to_string(timeout.count()) + " ms waiting for " +
                                     peer + " in " + nameOf(kind_) + ".");
    }

   private:
    const GroupPtr group_;
    const Kind kind_;
    const int namedPeer_;
    const std::shared_ptr<int> peer_;  // a receive from any rank sets it
    const Milliseconds timeout_;
  };

  // The transfers of one direction, peer and tag.
  struct Route {
    LanePtr lane = std::make_shared<Lane>();
    // Weak, since it holds the user's tensor. Its lane keeps it until it is complete.
    c10::weak_intrusive_ptr<Call> last{CallPtr()};
  };

  using Key = std::tuple<Kind, int, int>;

  // Takes over an idle route if there is one, or a new tag for each message would cost a thread for each.
  Route& routeFor(const Key& key) {
    if (routes_.contains(key)) return routes_[key];
    const auto idle =
        std::ranges::find_if(routes_, [](const auto& route) { return route.second.lane->isIdle(); });
    if (idle == routes_.end()) return routes_[key];
    return routes_[key] = std::move(routes_.extract(idle).mapped());
  }

  CallPtr last(Kind kind, int peer, int tag) const {
    const auto route = routes_.find({kind, peer, tag});
    return route == routes_.end() ? CallPtr() : route->second.last.lock();
  }

  // A rank's messages belong to the `earlier` receive that names it, until that one is complete.
  static int waitForSender(shm::SharedMemoryTransport& transport, const std::vector<CallPtr>& earlier,
                           int tag) {
    using std::chrono::microseconds;
    for (microseconds pause(10);; pause = std::min(2 * pause, microseconds(1000))) {
      // Read first, since a rank may send and then exit.
      const bool alone = transport.isAlone();
      bool isClaimed = false;
      for (int rank = 0; rank < transport.members.size(); ++rank) {
        if (earlier[rank] && !earlier[rank]->isCompleted()) {
          isClaimed = true;
        } else if (transport.hasMessage(rank, tag)) {
          return rank;
        }
      }
      if (alone && !isClaimed) {
        throw CodedError(kPeerLost,
                         "Cannot finish recv from any rank: the group is closed, or all the others "
                         "have left it.");
      }
      std::this_thread::sleep_for(pause);
    }
  }

  const GroupPtr group_;
  const SharedMemory transport_;
  std::mutex mutex_;
  std::map<Key, Route> routes_;
};

}  // namespace td::python
