// A float32 matrix product in AVX-512.
//
//   tile   6 x 64 numbers of the result, which are summed in 24 of the 32 vector registers
//   panel  64 columns of the right operand, copied so that a tile reads them in order
//   block  as many rows of the left operand as stay in the L2 cache while every panel passes by
//
// The inner dimension is cut too, so that panels and blocks have a fixed size at most. Nothing is generated
// or cached for a shape, so a shape's first product is as fast as its later ones.

#include "kernels/gemm.hpp"

#if defined(__x86_64__)

#include <cpuid.h>
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#define TD_AVX512 [[gnu::target("avx512f,avx512vl")]]

namespace td {
namespace {

constexpr int64_t kLanes = 16;
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileVectors = 4;
constexpr int64_t kPanelColumns = kTileVectors * kLanes;
constexpr int64_t kFewRows = 48;
constexpr int64_t kCachedNumbers = 1 << 18;  // the L2 cache holds so many
constexpr int64_t kDepth = 384;
constexpr int64_t kBlockRows = 48 * kTileRows;

struct alignas(64) Scratch {
  float panel[kDepth * kPanelColumns];
  float block[kDepth * kBlockRows];
};

int64_t divideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }

int64_t roundUp(int64_t count, int64_t unit) { return divideUp(count, unit) * unit; }

// The size, in whole units, of the fewest equal parts that are within a limit.
int64_t evenPart(int64_t count, int64_t limit, int64_t unit) {
  return roundUp(divideUp(count, divideUp(count, limit)), unit);
}

// The product that gives a rectangle of the result, clipped at its edges.
Gemm window(Gemm product, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  product.m = std::min(rows, product.m - row);
  product.n = std::min(columns, product.n - column);
  product.left = product.left.from(row, 0);
  product.right = product.right.from(0, column);
  product.out += row * product.outStride + column;
  if (product.beta != 0) product.addend += row * product.addendStride + column;
  return product;
}

__mmask16 firstLanes(int64_t count) { return (1u << std::clamp<int64_t>(count, 0, kLanes)) - 1; }

// A product of one tile. The right operand's columns are adjacent.
template <int Rows, int Vectors>
TD_AVX512 void multiplyTile(const Gemm& tile) {
  const __mmask16 last = firstLanes(tile.n - (Vectors - 1) * kLanes);
  __m512 sums[Rows][Vectors];
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[row][v] = _mm512_setzero_ps();
      __builtin_prefetch(tile.out + row * tile.outStride + v * kLanes);
    }
  }

  const float* left = tile.left.data;
  const float* right = tile.right.data;
  const int64_t rowStride = tile.left.rowStride;
  const int64_t leftStep = tile.left.columnStride;
  const int64_t rightStep = tile.right.rowStride;
  for (int64_t steps = tile.k; steps > 0; --steps, left += leftStep, right += rightStep) {
    __m512 columns[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) columns[v] = _mm512_loadu_ps(right + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const __m512 factor = _mm512_set1_ps(left[row * rowStride]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[row][v] = _mm512_fmadd_ps(factor, columns[v], sums[row][v]);
    }
  }

  const __m512 alpha = _mm512_set1_ps(tile.alpha);
  const __m512 beta = _mm512_set1_ps(tile.beta);
  const bool adds = tile.beta != 0;
  const float* const addend = tile.addend;
  float* const out = tile.out;
  const int64_t addendStride = tile.addendStride;
  const int64_t outStride = tile.outStride;
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const __mmask16 lanes = v == Vectors - 1 ? last : 0xffff;
      __m512 value = _mm512_mul_ps(alpha, sums[row][v]);
      if (adds) {
        value = _mm512_fmadd_ps(beta, _mm512_maskz_loadu_ps(lanes, addend + row * addendStride + v * kLanes),
                                value);
      }
      _mm512_mask_storeu_ps(out + row * outStride + v * kLanes, lanes, value);
    }
  }
}

// By (rows - 1) * kTileVectors + vectors - 1, for the smaller tiles at the edges.
constexpr auto kTiles = []<int... Index>(std::integer_sequence<int, Index...>) {
  return std::array{&multiplyTile<Index / kTileVectors + 1, Index % kTileVectors + 1>...};
}
(std::make_integer_sequence<int, kTileRows * kTileVectors>());

// Four rounds, each of which interleaves vector i with vector i + 8.
TD_AVX512 [[gnu::always_inline]] inline void transpose(__m512 (&square)[kLanes]) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512 next[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      next[2 * i] = _mm512_permutex2var_ps(square[i], low, square[i + 8]);
      next[2 * i + 1] = _mm512_permutex2var_ps(square[i], high, square[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

// Each row of the copy is filled up to whole vectors with zeros.
TD_AVX512 Matrix copyPanel(Matrix right, int64_t depth, int64_t columns, float* panel) {
  const int64_t width = roundUp(columns, kLanes);
  if (right.columnStride == 1) {
    for (int64_t row = 0; row < depth; ++row) {
      for (int64_t column = 0; column < columns; column += kLanes) {
        const float* from = right.data + row * right.rowStride + column;
        _mm512_store_ps(panel + row * width + column,
                        _mm512_maskz_loadu_ps(firstLanes(columns - column), from));
      }
    }
    return {panel, width, 1};
  }
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < depth; row += kLanes) {
      const __mmask16 lanes = firstLanes(depth - row);
      const float* from = right.data + column * right.columnStride + row;
      __m512 square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i, from += right.columnStride) {
        square[i] = column + i < columns ? _mm512_maskz_loadu_ps(lanes, from) : _mm512_setzero_ps();
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) _mm512_store_ps(panel + (row + i) * width + column, square[i]);
    }
  }
  return {panel, width, 1};
}

// Copies a transposed left operand, tile by tile. In place, each step of a tile would take another cache
// line.
TD_AVX512 void copyBlock(Matrix left, int64_t rows, int64_t depth, float* block) {
  for (int64_t first = 0; first < depth; first += 8) {
    const int64_t end = std::min(depth, first + 8);
    for (int64_t row = 0; row < rows; row += kTileRows) {
      const __mmask8 lanes = firstLanes(std::min(kTileRows, rows - row));
      for (int64_t step = first; step < end; ++step) {
        const __m256 values = _mm256_maskz_loadu_ps(lanes, left.data + step * left.columnStride + row);
        _mm256_mask_storeu_ps(block + row * depth + step * kTileRows, lanes, values);
      }
    }
  }
}

// Fetches the next panel's numbers into the cache, a share before each tile, so that copying them does not
// wait.
class Prefetcher {
 public:
  Prefetcher(Matrix right, int64_t depth, int64_t columns, int64_t shares) : next_(right.data) {
    const bool byRows = right.columnStride == 1;
    stride_ = byRows ? right.rowStride : right.columnStride;
    length_ = byRows ? columns : depth;
    runs_ = byRows ? depth : columns;
    share_ = divideUp(runs_, shares);
  }

  void fetchSome() {
    for (int64_t run = 0; run < share_ && runs_ > 0; ++run, --runs_, next_ += stride_) {
      for (int64_t at = 0; at < length_; at += kLanes) __builtin_prefetch(next_ + at, 0, 2);
    }
  }

 private:
  const float* next_;
  int64_t stride_, length_, runs_, share_;  // a run is `length_` adjacent numbers
};

// A product of at most kBlockRows rows and kDepth steps.
void multiplyBlock(const Gemm& block, Scratch& scratch) {
  const bool copiesLeft = block.left.rowStride == 1 && block.n > kPanelColumns && block.k > 16;
  if (copiesLeft) copyBlock(block.left, block.m, block.k, scratch.block);

  Gemm tile = block;
  for (int64_t column = 0; column < block.n; column += kPanelColumns) {
    tile.n = std::min(kPanelColumns, block.n - column);
    tile.right = block.right.from(0, column);
    const bool readsInPlace = tile.right.columnStride == 1 && tile.n % kLanes == 0 && block.m <= kTileRows;
    if (!readsInPlace) tile.right = copyPanel(tile.right, block.k, tile.n, scratch.panel);

    const int64_t next = column + kPanelColumns;
    Prefetcher upcoming(block.right.from(0, std::min(next, block.n)), block.k,
                        std::clamp<int64_t>(block.n - next, 0, kPanelColumns), divideUp(block.m, kTileRows));

    for (int64_t row = 0; row < block.m; row += kTileRows) {
      upcoming.fetchSome();
      tile.m = std::min(kTileRows, block.m - row);
      tile.left = copiesLeft ? Matrix{scratch.block + row * block.k, 1, kTileRows} : block.left.from(row, 0);
      tile.out = block.out + row * block.outStride + column;
      if (block.beta != 0) tile.addend = block.addend + row * block.addendStride + column;
      kTiles[(tile.m - 1) * kTileVectors + (tile.n - 1) / kLanes](tile);
    }
  }
}

}  // namespace

bool gemmSuitsProcessor() {
  constexpr unsigned kZen5 = 26;
  unsigned signature = 0, unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  return __builtin_cpu_is("amd") && family == kZen5 && __builtin_cpu_supports("avx512vl");
}

void gemm(const Gemm& product) {
  thread_local const auto scratch = std::unique_ptr<Scratch>(new Scratch);
  const int64_t rows = evenPart(product.m, kBlockRows, kTileRows);
  int64_t columns = product.n;
  int64_t depth = evenPart(product.k, kDepth, kLanes);
  // With few rows, the time goes into fetching the right operand, so that is walked in the order it is
  // stored.
  if (product.m <= kFewRows && product.right.columnStride != 1) {
    columns = kPanelColumns;
  } else if (product.m <= kFewRows && product.n > 4 * kPanelColumns &&
             product.n * product.k > kCachedNumbers) {
    depth = 2 * kLanes;
  }

  for (int64_t row = 0; row < product.m; row += rows) {
    for (int64_t column = 0; column < product.n; column += columns) {
      Gemm block = window(product, row, rows, column, columns);
      for (int64_t step = 0; step < product.k; step += depth) {
        block.k = std::min(depth, product.k - step);
        block.left = product.left.from(row, step);
        block.right = product.right.from(step, column);
        multiplyBlock(block, *scratch);
        block.beta = 1;
        block.addend = block.out;
        block.addendStride = block.outStride;
      }
    }
  }
}

// Cuts the longer side, so that the operand which every thread reads whole is the smaller one.
void gemmPart(const Gemm& product, int64_t part, int64_t parts) {
  const int64_t rows = divideUp(product.m, parts);
  const int64_t columns = roundUp(divideUp(product.n, parts), kLanes);
  if (product.m > product.n || product.n <= kLanes) {
    if (part * rows < product.m) gemm(window(product, part * rows, rows, 0, product.n));
  } else if (part * columns < product.n) {
    gemm(window(product, 0, product.m, part * columns, columns));
  }
}

}  // namespace td

#else

namespace td {

bool gemmSuitsProcessor() { return false; }
void gemm(const Gemm&) {}
void gemmPart(const Gemm&, int64_t, int64_t) {}

}  // namespace td

#endif
