#pragma once

#include "distributed/group.hpp"

// Collectives on byte strings whose lengths the peers do not know. Each is two calls, lengths and then bytes,
// so it must be one task of the group's queue.
namespace td {

using Blob = std::vector<std::byte>;

std::vector<Blob> allGatherBlobs(Group& group, Blob ours);
Blob broadcastBlob(Group& group, Blob blob, int root);

}  // namespace td
