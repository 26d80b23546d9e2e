#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/transport.hpp"

namespace td {

using StorePtr = c10::intrusive_ptr<c10d::Store>;

// Blocks until all ranks are connected. It listens on `address`, or if that is empty where PyTorch would: on
// GLOO_SOCKET_IFNAME, else on the address of the host's name.
TransportPtr connectGloo(const StorePtr& store, Membership members, const std::string& address,
                         Milliseconds timeout);

// Makes `device` this thread's current one. NCCL connects at the first collective.
TransportPtr connectNccl(const StorePtr& store, Membership members, int device, Milliseconds timeout);

}  // namespace td
