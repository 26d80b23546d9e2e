// There are 16 vector registers, so a tile is summed in strips of 6 x 16 numbers, which take 12.

#include "kernels/tiles.hpp"

#if defined(__x86_64__)

#include <array>
#include <utility>

#include "kernels/avx2.hpp"

namespace td {
namespace {

using namespace avx2;

template <int Rows, int Vectors>
TD_AVX2 [[gnu::always_inline]] inline void multiplyStrip(const Gemm& tile, int64_t column, int64_t columns) {
  float* const out = tile.out + column;
  const int64_t outStride = tile.outStride;
  __m256 sums[Rows][Vectors];
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    __builtin_prefetch(out + row * outStride);
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) sums[row][v] = _mm256_setzero_ps();
  }

  const float* left = tile.left.data;
  const float* right = tile.right.data + column;
  const int64_t rowStride = tile.left.rowStride;
  const int64_t leftStep = tile.left.columnStride;
  const int64_t rightStep = tile.right.rowStride;
  for (int64_t steps = tile.k; steps > 0; --steps, left += leftStep, right += rightStep) {
    __m256 values[Vectors];
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) values[v] = _mm256_loadu_ps(right + v * kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const __m256 factor = _mm256_set1_ps(left[row * rowStride]);
#pragma GCC unroll 2
      for (int v = 0; v < Vectors; ++v) sums[row][v] = _mm256_fmadd_ps(factor, values[v], sums[row][v]);
    }
  }

  const __m256 alpha = _mm256_set1_ps(tile.alpha);
  const __m256 beta = _mm256_set1_ps(tile.beta);
  const float* const addend = tile.beta != 0 ? tile.addend + column : nullptr;
  const int64_t addendStride = tile.addendStride;
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
      const int64_t at = v * kLanes;
      const int64_t count = v == Vectors - 1 ? columns - at : kLanes;
      __m256 value = _mm256_mul_ps(alpha, sums[row][v]);
      if (addend) value = _mm256_fmadd_ps(beta, load(addend + row * addendStride + at, count), value);
      store(out + row * outStride + at, value, count);
    }
  }
}

template <int Rows>
TD_AVX2 void multiplyRows(const Gemm& tile) {
  int64_t column = 0;
  for (; column + kLine <= tile.n; column += kLine) multiplyStrip<Rows, 2>(tile, column, kLine);
  if (tile.n - column > kLanes) {
    multiplyStrip<Rows, 2>(tile, column, tile.n - column);
  } else if (tile.n > column) {
    multiplyStrip<Rows, 1>(tile, column, tile.n - column);
  }
}

void multiply(const Gemm& tile) {
  static constexpr std::array kByRows{multiplyRows<1>, multiplyRows<2>, multiplyRows<3>,
                                      multiplyRows<4>, multiplyRows<5>, multiplyRows<6>};
  kByRows[tile.m - 1](tile);
}

// Three rounds, each of which interleaves pairs of vectors: by halves, and then twice within the halves.
TD_AVX2 [[gnu::always_inline]] inline void transpose(__m256 (&square)[kLanes]) {
  __m256 halves[kLanes];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    halves[i] = _mm256_permute2f128_ps(square[i], square[i + 4], 0x20);
    halves[i + 4] = _mm256_permute2f128_ps(square[i], square[i + 4], 0x31);
  }
#pragma GCC unroll 2
  for (int i = 0; i < kLanes; i += 4) {
    const __m256 evenLow = _mm256_unpacklo_ps(halves[i], halves[i + 2]);
    const __m256 evenHigh = _mm256_unpackhi_ps(halves[i], halves[i + 2]);
    const __m256 oddLow = _mm256_unpacklo_ps(halves[i + 1], halves[i + 3]);
    const __m256 oddHigh = _mm256_unpackhi_ps(halves[i + 1], halves[i + 3]);
    square[i] = _mm256_unpacklo_ps(evenLow, oddLow);
    square[i + 1] = _mm256_unpackhi_ps(evenLow, oddLow);
    square[i + 2] = _mm256_unpacklo_ps(evenHigh, oddHigh);
    square[i + 3] = _mm256_unpackhi_ps(evenHigh, oddHigh);
  }
}

TD_AVX2 [[gnu::always_inline]] inline void copySquare(const float* from, int64_t stride, int64_t rows,
                                                      int64_t columns, float* to, int64_t width) {
  __m256 square[kLanes];
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i)
    square[i] = i < columns ? load(from + i * stride, rows) : _mm256_setzero_ps();
  transpose(square);
#pragma GCC unroll 8
  for (int i = 0; i < kLanes; ++i) _mm256_store_ps(to + i * width, square[i]);
}

TD_AVX2 Matrix copyPanel(Matrix right, int64_t depth, int64_t columns, float* panel) {
  // An odd number of lines, so that a strip spreads over all the sets of the L1 cache.
  const int64_t width = roundUp(columns, kLine) | kLine;
  if (right.columnStride == 1) {
    for (int64_t row = 0; row < depth; ++row) {
      const float* from = right.data + row * right.rowStride;
      for (int64_t column = 0; column < columns; column += kLanes) {
        _mm256_store_ps(panel + row * width + column, load(from + column, columns - column));
      }
    }
    return {panel, width, 1};
  }
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < depth; row += kLanes) {
      const float* from = right.data + column * right.columnStride + row;
      float* to = panel + row * width + column;
      if (row + kLanes <= depth && column + kLanes <= columns) {
        copySquare(from, right.columnStride, kLanes, kLanes, to, width);
      } else {
        copySquare(from, right.columnStride, depth - row, columns - column, to, width);
      }
    }
  }
  return {panel, width, 1};
}

TD_AVX2 void copyBlock(Matrix left, int64_t rows, int64_t depth, float* block) {
  for (int64_t first = 0; first < depth; first += 8) {
    const int64_t end = std::min(depth, first + 8);
    for (int64_t row = 0; row < rows; row += kTileRows) {
      for (int64_t step = first; step < end; ++step) {
        const __m256 values = load(left.data + step * left.columnStride + row, rows - row);
        store(block + row * depth + step * kTileRows, values, kTileRows);
      }
    }
  }
}

}  // namespace

const Tiles kAvx2Tiles{multiply, copyPanel, copyBlock, 192, 32 * kTileRows, 1 << 17};

}  // namespace td

#endif
