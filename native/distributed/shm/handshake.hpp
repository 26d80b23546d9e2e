// How the members of a group meet in a store, and learn whether all of them can map one segment. Node's ranks
// and Python's both use it. Its keys are:
//
//   proposal   Rank 0's settings, a line break, and the address of the segment that it has made.
//   mismatch   Set by a rank whose own settings differ from those.
//   shmError   Set by a rank that cannot open the segment.
//   joined/N   Set by rank N last. Once all are set, every rank reads the two keys above and decides alike.

#pragma once

#include <optional>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/transport.hpp"

namespace td::shm {

class Handshake {
 public:
  struct Options {
    std::string settings;  // what all ranks must have in common, in words, on one line
    bool wantsSegment;     // if false, the ranks only meet and compare their settings
    Milliseconds timeout;
  };

  // All ranks get a transport, or none does. `shmError` then says why, if a segment was wanted.
  struct Outcome {
    TransportPtr transport;
    std::string shmError;
  };

  Handshake(Membership members, Options options);

  // Goes as far as it can without waiting for a peer, so that the caller can use the store, and look for dead
  // peers, between calls. Throws on a mismatch, or once the timeout has passed. `store` must have no keys of
  // an earlier handshake.
  std::optional<Outcome> advance(c10d::Store& store);

  // Blocks until `advance` has an outcome.
  Outcome finish(c10d::Store& store);

 private:
  void propose(c10d::Store& store);
  void answer(c10d::Store& store);
  std::string attach(c10d::Store& store, const std::string& address);
  bool allAreSet(c10d::Store& store, const std::vector<std::string>& keyOfEachRank) const;

  const Membership members_;
  const Options options_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool joined_ = false;
  TransportPtr transport_;
};

}  // namespace td::shm
