#include "distributed/reduce.hpp"

#include <algorithm>
#include <stdexcept>

namespace td {
namespace {

struct Reduction {
  std::byte* output;
  std::span<const std::byte* const> sources;
  size_t bytes;
  bool average;
};

// A product of two uint16 would overflow the int that they are promoted to, hence the cast.
constexpr auto add = []<typename T>(T a, T b) -> T { return a + b; };
constexpr auto multiply = []<typename T>(T a, T b) -> T { return static_cast<decltype(a + 0u)>(a) * b; };
constexpr auto minimum = []<typename T>(T a, T b) -> T { return (a < b) | (a != a) ? a : b; };  // keeps NaN
constexpr auto maximum = []<typename T>(T a, T b) -> T { return (a > b) | (a != a) ? a : b; };
constexpr auto bitAnd = []<typename T>(T a, T b) -> T { return a & b; };
constexpr auto bitOr = []<typename T>(T a, T b) -> T { return a | b; };
constexpr auto bitXor = []<typename T>(T a, T b) -> T { return a ^ b; };

// Plain loops, for the compiler to vectorise once for each instruction set below.
template <typename T, auto combine>
[[gnu::always_inline]] inline void kernel(const Reduction& reduction) {
  using Total = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  const auto source = [&](size_t index) { return reinterpret_cast<const T*>(reduction.sources[index]); };
  const size_t count = reduction.bytes / sizeof(T);
  T* const output = reinterpret_cast<T*>(reduction.output);

  if (reduction.sources.size() == 2 && !reduction.average) {
    const T *a = source(0), *b = source(1);
#pragma GCC ivdep
    for (size_t i = 0; i < count; ++i) output[i] = T(combine(Total(a[i]), Total(b[i])));
    return;
  }

  constexpr size_t kBlock = 4096 / sizeof(Total);  // stays in the first-level cache
  Total totals[kBlock];
  for (size_t start = 0; start < count; start += kBlock) {
    const size_t length = std::min(kBlock, count - start);
    const T* first = source(0) + start;
    for (size_t i = 0; i < length; ++i) totals[i] = Total(first[i]);
    for (size_t index = 1; index < reduction.sources.size(); ++index) {
      const T* next = source(index) + start;
      for (size_t i = 0; i < length; ++i) totals[i] = combine(totals[i], Total(next[i]));
    }
    if constexpr (std::is_floating_point_v<Total>) {
      const auto ranks = static_cast<Total>(reduction.sources.size());
      for (size_t i = 0; reduction.average && i < length; ++i) totals[i] /= ranks;
    }
    for (size_t i = 0; i < length; ++i) output[start + i] = T(totals[i]);
  }
}

#ifdef __x86_64__
template <typename T, auto combine>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] void kernelAvx512(const Reduction& reduction) {
  kernel<T, combine>(reduction);
}

template <typename T, auto combine>
[[gnu::target("avx2")]] void kernelAvx2(const Reduction& reduction) {
  kernel<T, combine>(reduction);
}
#endif

template <typename T, auto combine>
void onBestInstructions(const Reduction& reduction) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw")) return kernelAvx512<T, combine>(reduction);
  if (__builtin_cpu_supports("avx2")) return kernelAvx2<T, combine>(reduction);
#endif
  kernel<T, combine>(reduction);
}

// Sums and products of integers wrap around, so one unsigned kernel serves both signs.
template <typename T, typename Wrapping = T>
void reduceAs(ReduceOp op, const Reduction& reduction) {
  switch (op) {
    case ReduceOp::Sum:
    case ReduceOp::Avg: return onBestInstructions<Wrapping, add>(reduction);
    case ReduceOp::Product: return onBestInstructions<Wrapping, multiply>(reduction);
    case ReduceOp::Min: return onBestInstructions<T, minimum>(reduction);
    case ReduceOp::Max: return onBestInstructions<T, maximum>(reduction);
    case ReduceOp::Band: return onBestInstructions<uint8_t, bitAnd>(reduction);
    case ReduceOp::Bor: return onBestInstructions<uint8_t, bitOr>(reduction);
    case ReduceOp::Bxor: return onBestInstructions<uint8_t, bitXor>(reduction);
  }
}

template <typename T, typename Wide = T>
void divideAs(Bytes sums, int ranks) {
  for (T& sum : std::span(reinterpret_cast<T*>(sums.data()), sums.size() / sizeof(T)))
    sum = T(Wide(sum) / Wide(ranks));
}

// What is wrong with the reduction, or null.
const char* whyUndefined(ReduceOp op, c10::ScalarType dtype) {
  if (c10::isIntegralType(dtype, /*includeBool=*/true)) {
    return op == ReduceOp::Avg ? "Use \"sum\" and divide, or convert the data to a floating-point dtype."
                               : nullptr;
  }
  if (dtype == c10::kComplexFloat || dtype == c10::kComplexDouble) {
    return op <= ReduceOp::Avg ? nullptr : "Complex numbers take only \"sum\" and \"avg\".";
  }
  if (!c10::isFloatingType(dtype) || c10::elementSize(dtype) < 2) return "Convert the data to float32 first.";
  return op >= ReduceOp::Band ? "Bitwise reductions take integers and booleans." : nullptr;
}

}  // namespace

void checkReduction(ReduceOp op, c10::ScalarType dtype) {
  if (const char* reason = whyUndefined(op, dtype)) {
    throw std::invalid_argument(std::string("The reduction \"") + nameOf(op) + "\" is not defined for " +
                                nameOf(dtype) + ". " + reason);
  }
}

Signature withPlainElements(Signature signature) {
  if (c10::isComplexType(signature.dtype)) {
    signature.dtype = c10::toRealValueType(signature.dtype);
    signature.count *= 2;
  } else if (signature.dtype == c10::kBool) {
    signature.dtype = c10::kByte;
    if (signature.op == ReduceOp::Sum) signature.op = ReduceOp::Max;
  }
  return signature;
}

void reduce(const Signature& signature, std::byte* output, std::span<const std::byte* const> sources,
            size_t bytes) {
  const Signature plain = withPlainElements(signature);
  const Reduction reduction{output, sources, bytes, plain.op == ReduceOp::Avg};
  switch (plain.dtype) {
    case c10::kFloat: return reduceAs<float>(plain.op, reduction);
    case c10::kDouble: return reduceAs<double>(plain.op, reduction);
    case c10::kHalf: return reduceAs<c10::Half>(plain.op, reduction);
    case c10::kBFloat16: return reduceAs<c10::BFloat16>(plain.op, reduction);
    case c10::kChar: return reduceAs<int8_t, uint8_t>(plain.op, reduction);
    case c10::kShort: return reduceAs<int16_t, uint16_t>(plain.op, reduction);
    case c10::kInt: return reduceAs<int32_t, uint32_t>(plain.op, reduction);
    case c10::kLong: return reduceAs<int64_t, uint64_t>(plain.op, reduction);
    case c10::kByte: return reduceAs<uint8_t>(plain.op, reduction);
    case c10::kUInt16: return reduceAs<uint16_t>(plain.op, reduction);
    case c10::kUInt32: return reduceAs<uint32_t>(plain.op, reduction);
    case c10::kUInt64: return reduceAs<uint64_t>(plain.op, reduction);
    default: checkReduction(plain.op, plain.dtype);
  }
}

void divide(c10::ScalarType dtype, Bytes sums, int ranks) {
  switch (dtype) {
    case c10::kFloat: return divideAs<float>(sums, ranks);
    case c10::kDouble: return divideAs<double>(sums, ranks);
    case c10::kHalf: return divideAs<c10::Half, float>(sums, ranks);
    case c10::kBFloat16: return divideAs<c10::BFloat16, float>(sums, ranks);
    default: checkReduction(ReduceOp::Avg, dtype);
  }
}

}  // namespace td
