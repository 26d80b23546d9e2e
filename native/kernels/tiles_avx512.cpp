// A tile is summed in 24 of the 32 vector registers.

#include "kernels/tiles.hpp"

#if defined(__x86_64__)

// GCC 12 takes the intrinsics' own undefined vectors for uninitialized variables.
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <immintrin.h>

#include <algorithm>
#include <array>
#include <utility>

// Only these functions are compiled for AVX-512, so that the library loads on any processor.
#define TD_AVX512 [[gnu::target("avx512f,avx512vl")]]

namespace td {
namespace {

constexpr int64_t kLanes = 16;
constexpr int64_t kTileVectors = kPanelColumns / kLanes;

__mmask16 firstLanes(int64_t count) { return (1u << std::clamp<int64_t>(count, 0, kLanes)) - 1; }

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

void multiply(const Gemm& tile) { kTiles[(tile.m - 1) * kTileVectors + (tile.n - 1) / kLanes](tile); }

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

}  // namespace

const Tiles kAvx512Tiles{multiply, copyPanel, copyBlock, 384, 48 * kTileRows, 1 << 18};

}  // namespace td

#endif
