#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "distributed/group.hpp"

namespace td {

// Presents a group, on shared memory or any other transport, to libtorch as a c10d::Backend. c10d's Reducer
// then works on it unchanged, and its collectives take their turn in the group's queue.
c10::intrusive_ptr<c10d::ProcessGroup> asProcessGroup(GroupPtr group);

}  // namespace td
