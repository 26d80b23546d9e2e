#include "kernels/kernels.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <torch/library.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "kernels/overrides.hpp"
#include "kernels/processor.hpp"

namespace td {
namespace {

// With more threads than these, our kernels have not been measured.
constexpr int kMostThreads = 2;

std::atomic<bool> wantsFastest{true};

void select(std::string_view source, std::string_view setting) {
  if (setting != "fastest" && setting != "pytorch") {
    throw std::invalid_argument(
        c10::str(source, " must be \"fastest\" or \"pytorch\", not \"", setting, "\"."));
  }
  wantsFastest = setting == "fastest";
}

struct IgnoreWarnings final : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

void overrideKernels(const Processor& processor) {
  IgnoreWarnings ignore;  // the dispatcher warns of each kernel that is overridden
  const c10::WarningUtils::WarningHandlerGuard guard(&ignore);
  // Never destroyed, as that would take the kernels away from threads that are still running.
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  overrideProducts(library);
  if (processor.layersAreFaster) {
    overrideAttention(library);
    overrideConvolutions(library);
  }
}

}  // namespace

void installKernels() {
  static std::mutex mutex;
  static bool installed = false;
  const std::lock_guard lock(mutex);
  if (installed) return;
  const char* setting = std::getenv("TORCH_DISTRIBUTOR_MATMUL");
  if (setting && *setting) select("TORCH_DISTRIBUTOR_MATMUL", setting);
  if (const Processor* processor = measuredProcessor()) overrideKernels(*processor);
  installed = true;
}

void setMatmul(std::string_view setting) { select("The matmul setting", setting); }

bool overridesApply() {
  // A Python script may have traded precision for speed, with torch.set_float32_matmul_precision().
  return wantsFastest && at::get_num_threads() <= kMostThreads &&
         at::globalContext().float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL) !=
             at::Float32Precision::BF16;
}

}  // namespace td
