#include "kernels/processor.hpp"

#if defined(__x86_64__)

#include <cpuid.h>

#include <algorithm>

#include "kernels/tiles.hpp"

namespace td {
namespace {

// A thinner product only streams an operand from memory, which libtorch's BLAS does as fast.
bool isSolid(int64_t m, int64_t n, int64_t k) {
  return m >= 8 && n >= 8 && k >= 4 && static_cast<double>(m) * n * k >= 4096;
}

bool isNarrowOrSmall(int64_t m, int64_t n, int64_t k) {
  const bool isNarrow = n <= 16 && k <= (m < 32 ? 512 : 2048);
  return isSolid(m, n, k) && m >= 16 && (isNarrow || std::max({m, n, k}) <= 64);
}

// MKL has no AVX-512 for AMD, and so runs at under half speed on Zen 5. On Zen 3 it reaches nine tenths of
// the peak, unless the product is small or has few columns.
constexpr Processor kZen3{&kAvx2Tiles, isNarrowOrSmall, true};
constexpr Processor kZen5{&kAvx512Tiles, isSolid, false};

const Processor* identify() {
  if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    return nullptr;
  }
  unsigned signature = 0, unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  const unsigned model = (signature >> 4 & 0xf) + (signature >> 12 & 0xf0);
  // The other models of this family are Zen 4.
  if (family == 25 && (model < 0x10 || (model >= 0x20 && model < 0x60))) return &kZen3;
  return family == 26 && __builtin_cpu_supports("avx512vl") ? &kZen5 : nullptr;
}

}  // namespace

const Processor* measuredProcessor() {
  static const Processor* const processor = identify();
  return processor;
}

}  // namespace td

#else

const td::Processor* td::measuredProcessor() { return nullptr; }

#endif
