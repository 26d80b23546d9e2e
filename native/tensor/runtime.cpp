// libtorch's settings: grad mode, threads, random numbers and devices.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>
#include <torch/version.h>

#include "edge/exports.hpp"
#include "edge/values.hpp"

namespace td {
namespace {

uint64_t toSeed(Napi::Value value) {
  bool lossless = false;
  return value.As<Napi::BigInt>().Uint64Value(&lossless);
}

bool isGradEnabled(Arguments) { return c10::GradMode::is_enabled(); }
void setGradEnabled(Arguments info) { c10::GradMode::set_enabled(toBool(info[0])); }
int getNumThreads(Arguments) { return at::get_num_threads(); }
void setNumThreads(Arguments info) { at::set_num_threads(toInt(info[0])); }
void manualSeed(Arguments info) { at::manual_seed(toSeed(info[0])); }
int cudaDeviceCount(Arguments) { return at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0; }

Napi::Value createGenerator(Arguments info) {
  return Box<at::Generator>::wrap(info.Env(), at::detail::createCPUGenerator());
}

void seedGenerator(Arguments info) { Box<at::Generator>::unwrap(info[0]).set_current_seed(toSeed(info[1])); }

}  // namespace

void exportRuntime(Napi::Object exports) {
  exports.Set("torchVersion", TORCH_VERSION);
  exportFunction<isGradEnabled>(exports, "isGradEnabled");
  exportFunction<setGradEnabled>(exports, "setGradEnabled");
  exportFunction<getNumThreads>(exports, "getNumThreads");
  exportFunction<setNumThreads>(exports, "setNumThreads");
  exportFunction<manualSeed>(exports, "manualSeed");
  exportFunction<cudaDeviceCount>(exports, "cudaDeviceCount");
  exportFunction<createGenerator>(exports, "createGenerator");
  exportFunction<seedGenerator>(exports, "seedGenerator");
}

}  // namespace td
