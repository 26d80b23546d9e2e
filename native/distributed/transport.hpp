#pragma once

#include <memory>

#include "distributed/call.hpp"

namespace td {

// Carries one group's data. Calls block. Collectives come one at a time; sends and receives come from other
// threads meanwhile, one at a time for each peer, tag and direction.
class Transport {
 public:
  explicit Transport(Membership membership) : members(std::move(membership)) {}
  virtual ~Transport() = default;

  virtual void run(const Call& call) = 0;

  // Finishes the call if that takes only microseconds. If not, the next call must be `run(call)`.
  virtual bool tryRun(const Call&) { return false; }

  // Gives up for good: ends what waiting it can, and tells the peers why.
  virtual void leave(const std::string& reason) = 0;

  // Throws if one of `ranks` is known to be gone.
  virtual void checkPresent(const std::vector<int>& /*ranks*/) const {}

  const Membership members;
};

using TransportPtr = std::shared_ptr<Transport>;

}  // namespace td
