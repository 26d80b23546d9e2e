// What the overriding kernels share. Each takes only the calls that are plainly valid and that it does
// faster, and passes the rest to libtorch's kernel, so that errors and corner cases are libtorch's own.

#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/stable/c/shim.h>
#include <torch/library.h>

namespace td {

void overrideProducts(torch::Library& library);
void overrideAttention(torch::Library& library);
void overrideConvolutions(torch::Library& library);

// Whether the setting and the number of threads allow our kernels just now.
bool overridesApply();

// Whether the tensor's memory holds its float32 values, with no lazy negation, names or the like.
inline bool isPlainFloat(const at::Tensor& tensor) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kPlain({CPU, AutogradCPU, ADInplaceOrView, AutocastCPU});
  return tensor.scalar_type() == at::kFloat && kPlain.isSupersetOf(tensor.key_set());
}

// Calls `work(begin, end)` on libtorch's threads. at::parallel_for is inline, and would need us to be built
// with the same OpenMP as libtorch.
template <typename Work>
void parallelFor(int64_t count, int64_t grain, Work work) {
  const auto call = [](int64_t begin, int64_t end, void* context) {
    (*static_cast<Work*>(context))(begin, end);
  };
  TORCH_CHECK(torch_parallel_for(0, count, grain, call, &work) == AOTI_TORCH_SUCCESS,
              "A kernel's thread failed.");
}

}  // namespace td
