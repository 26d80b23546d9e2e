#include "distributed/shm/peer_monitor.hpp"

#include "support/errors.hpp"

namespace td::shm {
namespace {

constexpr Milliseconds kTimeBetweenChecks{100};

}  // namespace

void PeerMonitor::sleepOn(SharedCounter& counter, uint32_t stale, const Wait& wait) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + wait.operation.timeout;
  const auto subject = [&] { return wait.operation.describeSubject(members_); };
  for (;;) {
    counter.sleep(stale, std::clamp<Clock::duration>(deadline - Clock::now(), {}, kTimeBetweenChecks));
    if (counter.value() != stale) return;

    // The counter is read again after the look at the peers. One may have posted and then exited normally
    // since the first read, and that is not a failure.
    const std::string loss = findLoss(wait.needed);
    const std::vector<int> missing = wait.missing();
    if (counter.value() != stale) return;

    if (statuses_[members_.rank].left)
      throw CodedError(kGroupClosed, "The group was closed during " + subject() + ".");
    if (Clock::now() >= deadline) {
      throw CodedError(kTimeout, "Timed out after " + std::to_string(wait.operation.timeout.count()) +
                                     " ms waiting for " + members_.name(missing) + " in " + subject() + ".");
    }
    if (!loss.empty()) throw CodedError(kPeerLost, "Cannot finish " + subject() + ": " + loss);
  }
}

void PeerMonitor::leave(const std::string& reason) {
  Status& status = statuses_[members_.rank];
  if (status.leaving.exchange(true)) return;
  reason.copy(status.reason, sizeof(status.reason) - 1);
  status.left = true;
}

void PeerMonitor::checkPresent(const std::vector<int>& ranks) const {
  const std::string loss = findLoss(ranks);
  if (!loss.empty()) throw CodedError(kPeerLost, "The group has lost a member: " + loss);
}

// When a rank dies, the others fail and leave in turn. So a dead rank is the cause, and is named in
// preference.
std::string PeerMonitor::findLoss(const std::vector<int>& ranks) const {
  std::vector<int> dead;
  std::string departure;
  for (const int rank : ranks) {
    if (rank == members_.rank) continue;
    const bool present = segment_.isPresent(rank);
    if (statuses_[rank].left) {
      if (departure.empty())
        departure = members_.name(rank) + " has left the group. " + statuses_[rank].reason;
    } else if (!present) {
      dead.push_back(rank);
    }
  }
  return dead.empty() ? departure : members_.name(dead) + " exited or was killed.";
}

}  // namespace td::shm
