#pragma once

#include <memory>

#include "distributed/operation.hpp"

namespace td {

// Carries one group's data. Calls block. Collectives come one at a time; sends and receives come from other
// threads meanwhile, one at a time for each peer, tag and direction.
class Transport {
 public:
  explicit Transport(Membership membership) : members(std::move(membership)) {}
  virtual ~Transport() = default;

  virtual void run(const Operation& operation) = 0;

  // Finishes the operation if that takes only microseconds. If it returns false, the operation may have
  // begun, and the next collective must be `run` with the same one.
  virtual bool tryRun(const Operation&) { return false; }

  // Leaves the group for good. It interrupts the waits that can be interrupted, and tells the peers why if it
  // can.
  virtual void leave(const std::string& reason) = 0;

  // Frees what the transport holds in good order, once all its operations have succeeded. `leave` follows.
  virtual void shutDown() {}

  // Throws if one of `ranks` is known to be gone.
  virtual void checkPresent(const std::vector<int>& /*ranks*/) const {}

  const Membership members;
};

using TransportPtr = std::shared_ptr<Transport>;

}  // namespace td
