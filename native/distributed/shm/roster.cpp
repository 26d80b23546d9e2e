#include "distributed/shm/roster.hpp"

#include "support/errors.hpp"

namespace td::shm {
namespace {

constexpr Milliseconds kTimeBetweenChecks{100};

}  // namespace

void Roster::sleepOn(Signal& signal, uint32_t stale, const Wait& wait) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + wait.call.timeout;
  const auto subject = [&] { return describe(wait.call.subject(), members_); };
  for (;;) {
    signal.sleep(stale, std::clamp<Clock::duration>(deadline - Clock::now(), {}, kTimeBetweenChecks));
    if (signal.value() != stale) return;

    // In this order, since a rank may do its part and exit at any moment, and that is no loss.
    const std::string loss = findLoss(wait.needed);
    const std::vector<int> missing = wait.missing();
    if (signal.value() != stale) return;

    if (entries_[members_.rank].left)
      throw CodedError(kGroupClosed, "The group was closed during " + subject() + ".");
    if (Clock::now() >= deadline) {
      throw CodedError(kTimeout, "Timed out after " + std::to_string(wait.call.timeout.count()) +
                                     " ms waiting for " + members_.name(missing) + " in " + subject() + ".");
    }
    if (!loss.empty()) throw CodedError(kPeerLost, "Cannot finish " + subject() + ": " + loss);
  }
}

void Roster::leave(const std::string& reason) {
  Entry& entry = entries_[members_.rank];
  if (entry.leaving.exchange(true)) return;
  reason.copy(entry.reason, sizeof(entry.reason) - 1);
  entry.left = true;
}

void Roster::checkPresent(const std::vector<int>& ranks) const {
  const std::string loss = findLoss(ranks);
  if (!loss.empty()) throw CodedError(kPeerLost, "The group has lost a member: " + loss);
}

// A rank that vanished without a word is the cause of any others' leaving, so it is named first.
std::string Roster::findLoss(const std::vector<int>& ranks) const {
  std::vector<int> vanished;
  std::string departure;
  for (const int rank : ranks) {
    if (rank == members_.rank) continue;
    const bool present = segment_.isPresent(rank);
    if (entries_[rank].left) {
      if (departure.empty())
        departure = members_.name(rank) + " has left the group. " + entries_[rank].reason;
    } else if (!present) {
      vanished.push_back(rank);
    }
  }
  return vanished.empty() ? departure : members_.name(vanished) + " exited or was killed.";
}

}  // namespace td::shm
