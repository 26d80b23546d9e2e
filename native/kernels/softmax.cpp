#include "kernels/softmax.hpp"

#if defined(__x86_64__)

#include <cmath>

#include "kernels/avx2.hpp"

namespace td {
namespace {

using namespace avx2;

// e^x = 2^n * e^r, where |r| <= ln(2) / 2 and Taylor's series to the 7th power is exact in float32. Results
// too small to be normal numbers become 0, and NaN stays NaN.
TD_AVX2 [[gnu::always_inline]] inline __m256 exponential(__m256 x) {
  const __m256 nonzero = _mm256_cmp_ps(x, _mm256_set1_ps(-87), _CMP_NLT_UQ);
  x = _mm256_min_ps(_mm256_set1_ps(89), x);  // where 2^n is infinity
  const __m256 n = _mm256_round_ps(x * 1.44269504f, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
  const __m256 r = (x - n * 0.693359375f) + n * 2.12194440e-4f;  // ln(2) in two parts, the first exact
  __m256 sum = _mm256_set1_ps(1.f / 5040);
  for (const float factorial : {720.f, 120.f, 24.f, 6.f, 2.f, 1.f, 1.f}) {
    sum = _mm256_fmadd_ps(sum, r, _mm256_set1_ps(1 / factorial));
  }
  const __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(n + 127), 23));
  return _mm256_and_ps(nonzero, sum * power);
}

TD_AVX2 float sumOf(__m256 lanes) {
  const __m128 four = _mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1);
  const __m128 two = four + _mm_movehl_ps(four, four);
  return two[0] + two[1];
}

// The last few scores of a row, followed by scores that count for nothing.
TD_AVX2 __m256 loadLast(const float* scores, int64_t count) {
  return _mm256_blendv_ps(_mm256_set1_ps(-INFINITY), load(scores, count),
                          _mm256_castsi256_ps(firstLanes(count)));
}

// Replaces each score with e^(score - shift), and gives their sum.
TD_AVX2 float exponentiate(float* scores, int64_t count, float shift) {
  __m256 sum = _mm256_setzero_ps();
  for (; count >= kLanes; count -= kLanes, scores += kLanes) {
    const __m256 values = exponential(_mm256_loadu_ps(scores) - shift);
    _mm256_storeu_ps(scores, values);
    sum += values;
  }
  if (count > 0) {
    const __m256 values = exponential(loadLast(scores, count) - shift);
    store(scores, values, count);
    sum += values;
  }
  return sumOf(sum);
}

// May pass over a NaN, which then shows in the sum.
TD_AVX2 float largestOf(const float* scores, int64_t count) {
  __m256 largest = loadLast(scores + count / kLanes * kLanes, count % kLanes);
  for (int64_t at = 0; at + kLanes <= count; at += kLanes) {
    largest = _mm256_max_ps(largest, _mm256_loadu_ps(scores + at));
  }
  const __m128 four = _mm_max_ps(_mm256_castps256_ps128(largest), _mm256_extractf128_ps(largest, 1));
  const __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return std::max(two[0], two[1]);
}

TD_AVX2 float dot(const float* a, const float* b, int64_t count) {
  __m256 sum = _mm256_setzero_ps();
  for (int64_t at = 0; at < count; at += kLanes) {
    sum = _mm256_fmadd_ps(load(a + at, count - at), load(b + at, count - at), sum);
  }
  return sumOf(sum);
}

TD_AVX2 void scale(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

TD_AVX2 void shiftAndScale(float* values, int64_t count, float shift, const float* factors) {
  for (int64_t i = 0; i < count; ++i) values[i] = (values[i] - shift) * factors[i];
}

}  // namespace

float softmax(float* scores, int64_t count) {
  const float largest = largestOf(scores, count);
  const float shift = largest == -INFINITY ? 0 : largest;
  const float sum = exponentiate(scores, count, shift);
  if (sum == 0) return 0;
  scale(scores, count, 1 / sum);
  return shift + std::log(sum);
}

void repeatSoftmax(float* scores, int64_t count, float logDivisor) {
  exponentiate(scores, count, logDivisor);
}

void softmaxGradient(float* gradient, const float* probabilities, int64_t count, const float* output,
                     const float* outputGradient, int64_t features) {
  shiftAndScale(gradient, count, dot(output, outputGradient, features), probabilities);
}

}  // namespace td

#else

namespace td {

float softmax(float*, int64_t) { return 0; }
void repeatSoftmax(float*, int64_t, float) {}
void softmaxGradient(float*, const float*, int64_t, const float*, const float*, int64_t) {}

}  // namespace td

#endif
