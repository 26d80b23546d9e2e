// The inner loops of `gemm`, which are written once for each instruction set.

#pragma once

#include "kernels/gemm.hpp"

namespace td {

constexpr int64_t kTileRows = 6;
constexpr int64_t kPanelColumns = 64;
constexpr int64_t kLine = 16;  // numbers in a cache line
constexpr int64_t kMostDepth = 384;
constexpr int64_t kMostBlockRows = 48 * kTileRows;

inline int64_t divideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }

inline int64_t roundUp(int64_t count, int64_t unit) { return divideUp(count, unit) * unit; }

struct Tiles {
  // A product of at most kTileRows x kPanelColumns. The right operand's rows are read in whole lines.
  void (*multiply)(const Gemm& tile);

  // Copies at most kPanelColumns, and fills each row up to whole lines with zeros. `panel` has room for
  // `depth` rounded up to kLine.
  Matrix (*copyPanel)(Matrix right, int64_t depth, int64_t columns, float* panel);

  // Copies a transposed left operand, tile by tile. In place, each step of a tile would take another cache
  // line.
  void (*copyBlock)(Matrix left, int64_t rows, int64_t depth, float* block);

  // Limits that fit the processor's caches.
  int64_t depth;
  int64_t blockRows;
  int64_t cachedNumbers;  // in L2
};

extern const Tiles kAvx2Tiles;
extern const Tiles kAvx512Tiles;

}  // namespace td
