#pragma once

#include "distributed/c10d/connect.hpp"
#include "support/serial_queue.hpp"

namespace td {

// A store as JavaScript holds it. Its calls may block on the network, so they go through a queue.
struct StoreHandle {
  StorePtr store;
  SerialQueue queue;

  // Throws if the store is closed. Call it only from a task on `queue`, or with `queue` drained.
  const StorePtr& opened() const;
};

using StoreHandlePtr = std::shared_ptr<StoreHandle>;

}  // namespace td
