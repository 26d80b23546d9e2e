// libtorch's settings: grad mode, autocast, threads, kernels, random numbers and devices.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <c10/core/GradMode.h>
#include <torch/version.h>

#include "kernels/kernels.hpp"
#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/opaque.hpp"
#include "napi/tensor/workers.hpp"
#include "napi/values.hpp"

// ATen/autocast_mode.h declares these along with every operator, which would double this file's build time.
namespace at::autocast {
TORCH_API bool is_autocast_enabled(DeviceType device);
TORCH_API void set_autocast_enabled(DeviceType device, bool enabled);
TORCH_API ScalarType get_autocast_dtype(DeviceType device);
TORCH_API void set_autocast_dtype(DeviceType device, ScalarType dtype);
TORCH_API void clear_cache();
}  // namespace at::autocast

namespace td {
namespace {

using Generator = Opaque<at::Generator>;

c10::Device toDevice(Napi::Value value) { return {toString(value)}; }

uint64_t toSeed(Napi::Value value) {
  bool lossless = false;
  return value.As<Napi::BigInt>().Uint64Value(&lossless);
}

bool isGradEnabled(Arguments) { return c10::GradMode::is_enabled(); }
void setGradEnabled(Arguments info) { c10::GradMode::set_enabled(toBool(info[0])); }
int getNumThreads(Arguments) { return at::get_num_threads(); }
void setNumThreads(Arguments info) { at::set_num_threads(toInt(info[0])); }
void startKernels(Arguments) { installKernels(); }
void selectMatmul(Arguments info) { setMatmul(toString(info[0])); }

Napi::Value getAutocast(Arguments info) {
  const auto device = toDevice(info[0]).type();
  if (!at::autocast::is_autocast_enabled(device)) return info.Env().Null();
  return Napi::Number::New(info.Env(), static_cast<int>(at::autocast::get_autocast_dtype(device)));
}

void setAutocast(Arguments info) {
  const auto device = toDevice(info[0]).type();
  at::autocast::set_autocast_enabled(device, !info[1].IsNull());
  if (!info[1].IsNull())
    at::autocast::set_autocast_dtype(device, static_cast<at::ScalarType>(toInt(info[1])));
  at::autocast::clear_cache();  // of the weights cast so far, which are stale once the block ends
}

int cudaDeviceCount(Arguments) { return at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0; }
int cudaDevice(Arguments) { return at::accelerator::getDeviceIndex(); }
void setCudaDevice(Arguments info) { at::accelerator::setDeviceIndex(toInt(info[0])); }
void synchronizeCuda(Arguments info) { at::accelerator::synchronizeDevice(toInt(info[0])); }

void manualSeed(Arguments info) {
  if (auto chosen = chosenGenerator()) return chosen->set_current_seed(toSeed(info[0]));
  at::manual_seed(toSeed(info[0]));
}

Napi::Value defaultGenerator(Arguments info) {
  return Generator::wrap(info.Env(), at::globalContext().defaultGenerator(toDevice(info[0])));
}

Napi::Value createGenerator(Arguments info) {
  const auto device = toDevice(info[0]);
  if (device.is_cpu()) return Generator::wrap(info.Env(), at::detail::createCPUGenerator());
  return Generator::wrap(info.Env(), at::detail::getCUDAHooks().getNewGenerator(device.index()));
}

// Worker threads share the default generators, so each use takes the generator's lock.
template <typename Use>
auto withGenerator(Napi::Value value, Use use) {
  at::Generator generator = Generator::unwrap(value);
  if (generator == at::detail::getDefaultCPUGenerator()) generator = chosenGenerator().value_or(generator);
  const std::lock_guard lock(generator.mutex());
  return use(generator);
}

void seedGenerator(Arguments info) {
  withGenerator(info[0], [&](at::Generator& generator) { generator.set_current_seed(toSeed(info[1])); });
}

Napi::Value generatorSeed(Arguments info) {
  return Napi::BigInt::New(info.Env(), withGenerator(info[0], std::mem_fn(&at::Generator::current_seed)));
}

Napi::Value generatorState(Arguments info) {
  return fromTensor(info.Env(), withGenerator(info[0], std::mem_fn(&at::Generator::get_state)));
}

void setGeneratorState(Arguments info) {
  withGenerator(info[0], [&](at::Generator& generator) { generator.set_state(toTensor(info[1])); });
}

}  // namespace

void exportRuntime(Napi::Object exports) {
  exports.Set("torchVersion", TORCH_VERSION);
  exportFunction<isGradEnabled>(exports, "isGradEnabled");
  exportFunction<setGradEnabled>(exports, "setGradEnabled");
  exportFunction<getNumThreads>(exports, "getNumThreads");
  exportFunction<setNumThreads>(exports, "setNumThreads");
  exportFunction<startKernels>(exports, "installKernels");
  exportFunction<selectMatmul>(exports, "setMatmul");
  exportFunction<getAutocast>(exports, "getAutocast");
  exportFunction<setAutocast>(exports, "setAutocast");
  exportFunction<cudaDeviceCount>(exports, "cudaDeviceCount");
  exportFunction<cudaDevice>(exports, "cudaDevice");
  exportFunction<setCudaDevice>(exports, "setCudaDevice");
  exportFunction<synchronizeCuda>(exports, "synchronizeCuda");
  exportFunction<manualSeed>(exports, "manualSeed");
  exportFunction<defaultGenerator>(exports, "defaultGenerator");
  exportFunction<createGenerator>(exports, "createGenerator");
  exportFunction<seedGenerator>(exports, "seedGenerator");
  exportFunction<generatorSeed>(exports, "generatorSeed");
  exportFunction<generatorState>(exports, "generatorState");
  exportFunction<setGeneratorState>(exports, "setGeneratorState");
}

}  // namespace td
