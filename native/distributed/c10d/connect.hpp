#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/transport.hpp"

namespace td {

using StorePtr = c10::intrusive_ptr<c10d::Store>;

// Blocks until all ranks are connected. It listens on `address`, or if that is empty where PyTorch would: on
// GLOO_SOCKET_IFNAME, else on the address of the host's name.
TransportPtr connectGloo(const StorePtr& store, Membership members, const std::string& address,
                         Milliseconds timeout);

// NCCL connects at the first collective, on the device of its tensors.
TransportPtr connectNccl(const StorePtr& store, Membership members, Milliseconds timeout);

// The 16 bytes that tell a GPU from every other, whatever index a process knows it by. It makes no CUDA
// context.
std::string gpuUuid(int device);

}  // namespace td
