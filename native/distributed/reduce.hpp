#pragma once

#include "distributed/operation.hpp"

namespace td {

// Throws the TypeError that every backend gives for a reduction that has no meaning.
void checkReduction(ReduceOp op, c10::ScalarType dtype);

// Booleans reduce logically, as bytes, and complex numbers as pairs of reals.
Signature withPlainElements(Signature signature);

// Combines `bytes` of each source, in their order, so that all ranks that do so get the same bits. `output`
// may be one of the sources. Half-precision values are accumulated as floats and rounded once.
void reduce(const Signature& signature, std::byte* output, std::span<const std::byte* const> sources,
            size_t bytes);

// Turns sums over `ranks` ranks into averages. `dtype` is a real floating-point one.
void divide(c10::ScalarType dtype, Bytes sums, int ranks);

}  // namespace td
