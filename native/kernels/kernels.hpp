#pragma once

#include <string_view>

namespace td {

// Puts our CPU kernels in the dispatcher, in front of libtorch's, if the processor is one on which they were
// measured to be faster. The first call also takes the setting from TORCH_DISTRIBUTOR_MATMUL, and throws
// std::invalid_argument if that is not one.
void installKernels();

// "fastest", or "pytorch" to leave everything to libtorch. It holds for the whole process.
void setMatmul(std::string_view setting);

}  // namespace td
