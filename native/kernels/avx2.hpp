#pragma once

#include <immintrin.h>

#include <algorithm>
#include <cstdint>

// Only these functions are compiled for AVX2, so that the library loads on any processor.
#define TD_AVX2 [[gnu::target("avx2,fma")]]

namespace td::avx2 {

constexpr int64_t kLanes = 8;

TD_AVX2 inline __m256i firstLanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(std::min(count, kLanes))),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// These two touch at most `count` numbers. The lanes beyond them load as 0.
TD_AVX2 inline __m256 load(const float* from, int64_t count) {
  return count >= kLanes ? _mm256_loadu_ps(from) : _mm256_maskload_ps(from, firstLanes(count));
}

// AMD's masked store takes longer than these three.
TD_AVX2 inline void store(float* to, __m256 values, int64_t count) {
  if (count >= kLanes) return _mm256_storeu_ps(to, values);
  if (count <= 0) return;
  __m128 rest = _mm256_castps256_ps128(values);
  if (count & 4) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(values, 1);
  }
  if (count & 2) {
    _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
  }
  if (count & 1) _mm_store_ss(to + (count & 6), rest);
}

}  // namespace td::avx2
