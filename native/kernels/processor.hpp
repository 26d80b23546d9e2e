#pragma once

#include <cstdint>

namespace td {

struct Tiles;

// What `npm run bench -- matmul layers` found on one kind of processor.
struct Processor {
  const Tiles* tiles;
  bool (*gemmIsFaster)(int64_t m, int64_t n, int64_t k);
  bool layersAreFaster;  // attention and convolution
};

// Null on a processor that was not measured, where none of our kernels may be called.
const Processor* measuredProcessor();

}  // namespace td
