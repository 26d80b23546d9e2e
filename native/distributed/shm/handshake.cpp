#include "distributed/shm/handshake.hpp"

#include <algorithm>
#include <thread>

#include "distributed/shm/transport.hpp"
#include "support/errors.hpp"

namespace td::shm {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Milliseconds kLongestPause{20};

std::string joinedKey(int rank) { return "joined/" + std::to_string(rank); }

}  // namespace

Handshake::Handshake(Membership members, Options options)
    : members_(std::move(members)), options_(std::move(options)) {}

std::optional<Handshake::Outcome> Handshake::advance(c10d::Store& store) {
  if (!joined_) {
    if (members_.rank != 0 && !allAreSet(store, {"proposal"})) return std::nullopt;
    members_.rank == 0 ? propose(store) : answer(store);
    store.set(joinedKey(members_.rank), std::string("1"));
    joined_ = true;
  }
  std::vector<std::string> keys;
  for (int rank = 0; rank < members_.size(); ++rank) keys.push_back(joinedKey(rank));
  if (!allAreSet(store, keys)) return std::nullopt;

  TransportPtr transport = std::move(transport_);
  if (store.check({"mismatch"})) {
    throw CodedError(kMismatch,
                     "The ranks disagree on the process group: " + store.get_to_str("mismatch") + ".");
  }
  if (store.check({"shmError"})) return Outcome{nullptr, store.get_to_str("shmError")};
  return Outcome{std::move(transport), ""};
}

Handshake::Outcome Handshake::finish(c10d::Store& store) {
  for (;;) {
    if (auto outcome = advance(store)) return std::move(*outcome);
    std::this_thread::sleep_for(std::min<Clock::duration>((Clock::now() - start_) / 8, kLongestPause));
  }
}

void Handshake::propose(c10d::Store& store) {
  store.set("proposal", options_.settings + "\n" + (options_.wantsSegment ? attach(store, "") : ""));
}

void Handshake::answer(c10d::Store& store) {
  const std::string proposal = store.get_to_str("proposal");
  const std::string settings = proposal.substr(0, proposal.find('\n'));
  if (settings != options_.settings) {
    store.set("mismatch", members_.name(0) + " asked for " + settings + "; " + members_.name(members_.rank) +
                              " asked for " + options_.settings);
  } else if (proposal.size() > settings.size() + 1) {
    attach(store, proposal.substr(settings.size() + 1));
  }
}

// Returns the segment's address, or an empty string after it has told the others why there is none.
std::string Handshake::attach(c10d::Store& store, const std::string& address) {
  try {
    const auto transport = std::make_shared<SharedMemoryTransport>(members_, address);
    transport_ = transport;
    return transport->address();
  } catch (const std::exception& error) {
    store.set("shmError", "on " + members_.name(members_.rank) + ", " + error.what());
    return "";
  }
}

bool Handshake::allAreSet(c10d::Store& store, const std::vector<std::string>& keyOfEachRank) const {
  if (store.check(keyOfEachRank)) return true;
  if (Clock::now() - start_ < options_.timeout) return false;
  std::vector<int> missing;
  for (int rank = 0; rank < std::ssize(keyOfEachRank); ++rank) {
    if (!store.check({keyOfEachRank[rank]})) missing.push_back(rank);
  }
  if (missing.empty()) return true;
  throw CodedError(kTimeout, "Timed out after " + std::to_string(options_.timeout.count()) +
                                 " ms waiting for " + members_.name(missing) + " to join the process group.");
}

}  // namespace td::shm
