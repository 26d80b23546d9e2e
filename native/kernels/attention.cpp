// scaled_dot_product_attention's fused kernels. libtorch's call MKL directly, past the dispatcher.
//
// Each head takes its queries in blocks. A block's scores stay in the cache, and the backward pass computes
// them again from the saved log-sum-exp, so memory does not grow with the square of the length.

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward_cpu_dispatch.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_cpu_dispatch.h>
#include <ATen/ops/empty_like.h>

#include <cmath>

#include "kernels/gemm.hpp"
#include "kernels/overrides.hpp"
#include "kernels/softmax.hpp"

namespace td {
namespace {

using at::Tensor;

constexpr int64_t kBlockQueries = 96;

bool hasPlainRows(const Tensor& tensor) {
  return isPlainFloat(tensor) && tensor.dim() == 4 && tensor.stride(3) == 1;
}

// One head of a [batch, heads, steps, ...] tensor, from one step on. Heads are numbered through the batch.
int64_t offsetOf(const Tensor& tensor, int64_t head, int64_t step) {
  return head / tensor.size(1) * tensor.stride(0) + head % tensor.size(1) * tensor.stride(1) +
         step * tensor.stride(2);
}

Matrix read(const Tensor& tensor, int64_t head, int64_t step = 0) {
  return {tensor.const_data_ptr<float>() + offsetOf(tensor, head, step), tensor.stride(2), 1};
}

float* write(const Tensor& tensor, int64_t head, int64_t step = 0) {
  return tensor.mutable_data_ptr<float>() + offsetOf(tensor, head, step);
}

// Laid out with the steps before the heads, as libtorch's results are.
Tensor emptyByStep(at::IntArrayRef shape) {
  std::vector<int64_t> stored = shape.vec();
  std::swap(stored[1], stored[2]);
  return Tensor(at::detail::empty_cpu(stored, at::kFloat)).transpose(1, 2);
}

struct Block {
  int64_t head;
  int64_t first;  // query
  int64_t queries;
  int64_t keys;  // that any of the queries may see
};

struct Attention {
  const Tensor& query;
  const Tensor& key;
  const Tensor& value;
  double dropout;
  bool isCausal;
  Tensor mask;
  std::optional<double> givenScale;

  int64_t heads() const { return query.size(0) * query.size(1); }
  int64_t features() const { return query.size(3); }
  float scale() const { return static_cast<float>(givenScale.value_or(1 / std::sqrt(features()))); }
  std::array<int64_t, 4> scoresShape() const {
    return {query.size(0), query.size(1), query.size(2), key.size(2)};
  }

  bool isOurs() const {
    if (dropout != 0 || !hasPlainRows(query) || !hasPlainRows(key) || !hasPlainRows(value)) return false;
    if (!key.sizes().equals({query.size(0), query.size(1), key.size(2), features()})) return false;
    return value.sizes() == key.sizes() && (!mask.defined() || hasPlainMask()) && isFaster() &&
           overridesApply();
  }

  bool hasPlainMask() const {
    return !isCausal && isPlainFloat(mask) && (mask.dim() == 2 || mask.dim() == 4) &&
           mask.size(-1) == key.size(2) && mask.stride(-1) == 1 &&
           at::is_expandable_to(mask.sizes(), scoresShape());
  }

  // The limits come from `npm run bench -- layers`. Threads take whole heads, so those must go round.
  bool isFaster() const {
    const auto [shortest, longest] = std::minmax({query.size(2), key.size(2)});
    const int64_t threads = at::get_num_threads();
    // MKL catches up on long rows of scores, but libtorch also computes many that a causal mask hides.
    const bool isShort = isCausal ? longest <= 1024 : longest <= 512 && key.size(2) <= 2 * query.size(2);
    return shortest >= 8 && isShort && features() >= 8 && features() <= 128 && heads() > 0 &&
           (heads() % threads == 0 || heads() > 8 * threads);
  }

  // Calls `use(block, scores, spare)` with each block's masked scores, and as much room again.
  template <typename Use>
  void forEachBlock(Use use) const {
    const Tensor masks = mask.defined() ? mask.expand(scoresShape()) : mask;
    const int64_t room = std::min(kBlockQueries, query.size(2)) * key.size(2);
    parallelFor(heads(), 1, [&](int64_t begin, int64_t end) {
      const at::TensorBase buffer = at::detail::empty_cpu({2 * room}, at::kFloat);
      float* const scores = buffer.mutable_data_ptr<float>();
      for (int64_t head = begin; head < end; ++head) {
        for (int64_t first = 0; first < query.size(2); first += kBlockQueries) {
          const int64_t queries = std::min(kBlockQueries, query.size(2) - first);
          const int64_t keys = isCausal ? std::min(key.size(2), first + queries) : key.size(2);
          Gemm product{queries, keys, features(), read(query, head, first), read(key, head).transposed(),
                       scores,  keys, scale()};
          if (masks.defined()) {
            product.beta = 1;
            product.addend = read(masks, head, first).data;
            product.addendStride = masks.stride(2);
          }
          gemm(product);
          for (int64_t row = 0; isCausal && first + row + 1 < keys; ++row) {
            std::fill(scores + row * keys + first + row + 1, scores + (row + 1) * keys, -INFINITY);
          }
          use(Block{head, first, queries, keys}, scores, scores + room);
        }
      }
    });
  }
};

std::tuple<Tensor, Tensor> attend(const Tensor& query, const Tensor& key, const Tensor& value, double dropout,
                                  bool isCausal, const std::optional<Tensor>& mask,
                                  std::optional<double> scale) {
  const Attention attention{query, key, value, dropout, isCausal, mask.value_or(Tensor()), scale};
  const Tensor output = attention.isOurs() ? at::empty_like(query) : Tensor();
  if (!output.defined() || !hasPlainRows(output)) {
    return at::cpu::_scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout, isCausal, mask,
                                                                scale);
  }
  const Tensor logSumExp = emptyByStep(query.sizes().slice(0, 3));
  attention.forEachBlock([&](Block block, float* scores, float*) {
    const auto [head, first, queries, keys] = block;
    float* const sums = write(logSumExp, head, first);
    for (int64_t row = 0; row < queries; ++row)
      sums[row * logSumExp.stride(2)] = softmax(scores + row * keys, keys);
    gemm({queries,
          attention.features(),
          keys,
          {scores, keys, 1},
          read(value, head),
          write(output, head, first),
          output.stride(2)});
  });
  return {output, logSumExp};
}

std::tuple<Tensor, Tensor, Tensor> attendBackward(const Tensor& gradient, const Tensor& query,
                                                  const Tensor& key, const Tensor& value,
                                                  const Tensor& output, const Tensor& logSumExp,
                                                  double dropout, bool isCausal,
                                                  const std::optional<Tensor>& mask,
                                                  std::optional<double> scale) {
  const Attention attention{query, key, value, dropout, isCausal, mask.value_or(Tensor()), scale};
  const auto isLikeQuery = [&](const Tensor& tensor) {
    return hasPlainRows(tensor) && tensor.sizes() == query.sizes();
  };
  if (!attention.isOurs() || !isLikeQuery(gradient) || !isLikeQuery(output) || !isPlainFloat(logSumExp) ||
      logSumExp.sizes() != query.sizes().slice(0, 3)) {
    return at::cpu::_scaled_dot_product_flash_attention_for_cpu_backward(
        gradient, query, key, value, output, logSumExp, dropout, isCausal, mask, scale);
  }
  const Tensor ofQuery = emptyByStep(query.sizes());
  const Tensor ofKey = emptyByStep(key.sizes()).zero_();
  const Tensor ofValue = emptyByStep(key.sizes()).zero_();
  const int64_t features = attention.features(), stride = ofKey.stride(2);

  attention.forEachBlock([&](Block block, float* probabilities, float* ofScores) {
    const auto [head, first, queries, keys] = block;
    const Matrix incoming = read(gradient, head, first), outputs = read(output, head, first),
                 sums = read(logSumExp, head, first);
    gemm({queries, keys, features, incoming, read(value, head).transposed(), ofScores, keys});
    for (int64_t row = 0; row < queries; ++row) {
      repeatSoftmax(probabilities + row * keys, keys, *sums.from(row, 0).data);
      softmaxGradient(ofScores + row * keys, probabilities + row * keys, keys, outputs.from(row, 0).data,
                      incoming.from(row, 0).data, features);
    }
    float* const toValue = write(ofValue, head);
    float* const toKey = write(ofKey, head);
    gemm({keys,
          features,
          queries,
          {probabilities, 1, keys},
          incoming,
          toValue,
          stride,
          1,
          1,
          toValue,
          stride});
    gemm({keys,
          features,
          queries,
          {ofScores, 1, keys},
          read(query, head, first),
          toKey,
          stride,
          attention.scale(),
          1,
          toKey,
          stride});
    gemm({queries,
          features,
          keys,
          {ofScores, keys, 1},
          read(key, head),
          write(ofQuery, head, first),
          stride,
          attention.scale()});
  });
  return {ofQuery, ofKey, ofValue};
}

}  // namespace

void overrideAttention(torch::Library& library) {
  library.impl("_scaled_dot_product_flash_attention_for_cpu", TORCH_FN(attend));
  library.impl("_scaled_dot_product_flash_attention_for_cpu_backward", TORCH_FN(attendBackward));
}

}  // namespace td
