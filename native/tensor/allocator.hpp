#pragma once

#include <cstdint>

namespace td {

// Puts our allocator behind every CPU tensor. It counts what libtorch holds, which JavaScript cannot see:
// a scalar loss may keep a whole graph of activations alive.
void installAllocator();

int64_t allocatedCpuBytes();

// Hands the system what we and malloc keep for later tensors.
void returnFreeMemory();

}  // namespace td
