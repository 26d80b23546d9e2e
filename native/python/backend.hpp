#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "distributed/operation.hpp"

namespace td::python {

// Puts shared memory in front of the Gloo backend that `group` has for CPU tensors. Every member must call
// it. They meet under `prefix` in the group's store. Returns why they cannot share memory, or nothing.
std::string attachSharedMemory(c10d::ProcessGroup& group, Membership members, const std::string& prefix);

// Waits until our threads have no work for `group`, and so no Python object to release.
void settle(c10d::ProcessGroup& group);

}  // namespace td::python
