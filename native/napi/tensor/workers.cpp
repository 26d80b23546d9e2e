// What a loader's worker threads need: tensors that cross between threads, and random numbers of their own.

#include "napi/tensor/workers.hpp"

#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/opaque.hpp"
#include "napi/values.hpp"

// Absent from a libtorch that was built without OpenMP.
extern "C" [[gnu::weak]] void omp_set_num_threads(int count);

namespace td {
namespace {

// A handle means something to one thread only. So the tensors of a message wait here, under the message's
// name, until the receiver has made handles of its own.
struct SharedTensors {
  std::mutex mutex;
  std::unordered_map<std::string, std::vector<at::Tensor>> byMessage;
};

// Never destroyed, since workers may still run while the process exits.
SharedTensors& shared = *new SharedTensors;

int shareTensor(Arguments info) {
  at::Tensor tensor = toTensor(info[1]).detach();
  const std::lock_guard lock(shared.mutex);
  auto& tensors = shared.byMessage[toString(info[0])];
  tensors.push_back(std::move(tensor));
  return static_cast<int>(tensors.size()) - 1;
}

Napi::Value sharedTensor(Arguments info) {
  const std::lock_guard lock(shared.mutex);
  // Detached again, so that a receiver which reshapes its tensor in place does not reshape another's.
  return fromTensor(info.Env(), shared.byMessage.at(toString(info[0])).at(toInt(info[1])).detach());
}

void unshareTensors(Arguments info) {
  const std::lock_guard lock(shared.mutex);
  shared.byMessage.erase(toString(info[0]));
}

// libtorch has one default generator for the whole process. A thread that includes this dispatch key, which
// libtorch itself leaves unused, has each operator that takes a generator ask JavaScript for one first. That
// covers `rand` and `dropout` too, since they call such operators.
constexpr auto kRedirectKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local napi_env chooserEnv = nullptr;
thread_local napi_ref chooser = nullptr;

bool isGenerator(const c10::Argument& argument) {
  const auto optional = argument.type()->cast<c10::OptionalType>();
  return optional && optional->getElementType()->kind() == c10::TypeKind::GeneratorType;
}

bool isOffCpu(const c10::IValue& value) {
  if (value.isDevice()) return !value.toDevice().is_cpu();
  return value.isTensor() && value.toTensor().defined() && !value.toTensor().is_cpu();
}

void drawFromChosen(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const auto& parameters = op.schema().arguments();
  const auto arguments = stack->end() - std::ssize(parameters);
  c10::IValue& generator = arguments[std::ranges::find_if(parameters, isGenerator) - parameters.begin()];
  if (generator.isNone() && std::none_of(arguments, stack->end(), isOffCpu)) generator = chosenGenerator();
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kRedirectKey), stack);
}

void registerRedirection() {
  auto& dispatcher = c10::Dispatcher::singleton();
  static auto& registrations = *new std::vector<c10::RegistrationHandleRAII>;
  registrations.push_back(
      dispatcher.registerFallback(kRedirectKey, c10::KernelFunction::makeFallthrough(), __FILE__));
  for (const auto& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (!op || std::ranges::none_of(op->schema().arguments(), isGenerator)) continue;
    auto kernel = c10::KernelFunction::makeFromBoxedFunction<drawFromChosen>();
    registrations.push_back(
        dispatcher.registerImpl(name, kRedirectKey, std::move(kernel), std::nullopt, nullptr, __FILE__));
  }
}

void chooseGenerators(Arguments info) {
  static std::once_flag once;
  std::call_once(once, registerRedirection);
  if (chooser) napi_delete_reference(chooserEnv, std::exchange(chooser, nullptr));
  chooserEnv = info.Env();
  if (info[0].IsFunction()) napi_create_reference(chooserEnv, info[0], 1, &chooser);
  c10::impl::tls_set_dispatch_key_included(kRedirectKey, chooser != nullptr);
}

// at::set_num_threads would also set the count that every later thread starts with.
void computeOnThisThreadOnly(Arguments) {
  at::get_num_threads();  // A thread's first call sets OpenMP's count, and would undo ours.
  if (omp_set_num_threads) omp_set_num_threads(1);
}

}  // namespace

std::optional<at::Generator> chosenGenerator() {
  if (!chooser) return std::nullopt;  // as on libtorch's own threads, which inherit the dispatch key
  napi_value choose = nullptr;
  napi_get_reference_value(chooserEnv, chooser, &choose);
  const Napi::Value chosen = Napi::Function(chooserEnv, choose).Call({});
  if (chosen.IsUndefined()) return std::nullopt;
  return Opaque<at::Generator>::unwrap(chosen);
}

void exportWorkers(Napi::Object exports) {
  exportFunction<shareTensor>(exports, "shareTensor");
  exportFunction<sharedTensor>(exports, "sharedTensor");
  exportFunction<unshareTensors>(exports, "unshareTensors");
  exportFunction<chooseGenerators>(exports, "chooseGenerators");
  exportFunction<computeOnThisThreadOnly>(exports, "computeOnThisThreadOnly");
}

}  // namespace td
