// The steps of attention between its matrix products, a row at a time. Like `gemm`, they need
// a `measuredProcessor()`.

#pragma once

#include <cstdint>

namespace td {

// Turns scores into probabilities, and gives the logarithm of their divisor. Scores that are all minus
// infinity become zeros, as in libtorch's attention.
float softmax(float* scores, int64_t count);

// The same again, from what `softmax` returned.
void repeatSoftmax(float* scores, int64_t count, float logDivisor);

// Turns the gradient of the probabilities into that of the scores, given the query's output and its gradient.
void softmaxGradient(float* gradient, const float* probabilities, int64_t count, const float* output,
                     const float* outputGradient, int64_t features);

}  // namespace td
