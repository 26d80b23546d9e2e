#pragma once

#include <cstdint>

namespace td {

// A view of float32 numbers. A stride may be 0, as in an expanded tensor.
struct Matrix {
  const float* data;
  int64_t rowStride;
  int64_t columnStride;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * rowStride + column * columnStride, rowStride, columnStride};
  }
  Matrix transposed() const { return {data, columnStride, rowStride}; }
};

// out = alpha * left * right + beta * addend, where left is m x k and right is k x n, and no size is 0.
struct Gemm {
  int64_t m, n, k;
  Matrix left;
  Matrix right;  // one of its strides is 1
  float* out;    // the numbers of a row are adjacent
  int64_t outStride;
  float alpha = 1;
  float beta = 0;
  const float* addend = nullptr;  // not read if beta is 0. It may be `out`
  int64_t addendStride = 0;       // 0 adds one row to all, as a bias
};

// Runs on the calling thread, and only on a `measuredProcessor()`.
void gemm(const Gemm& product);

// Computes one of `parts` shares of the result, so that threads can each take one.
void gemmPart(const Gemm& product, int64_t part, int64_t parts);

}  // namespace td
