#pragma once

#include "distributed/group.hpp"

// Collectives on byte strings whose lengths the peers do not know. Each is two collectives, for the lengths
// and then the bytes. Run it as one task of the group's queue, so that nothing comes between the two.
namespace td {

using Blob = std::vector<std::byte>;

std::vector<Blob> allGatherBlobs(Group& group, Blob ours);
Blob broadcastBlob(Group& group, Blob blob, int root);

}  // namespace td
