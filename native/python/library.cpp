// What Python's ranks call under `fastPython`: python/torch_distributor/_fast/ is the other half. Python
// loads the addon's own file, and reaches it through libtorch's dispatcher, so one build serves every Python.

#include <torch/library.h>

#include "kernels/kernels.hpp"
#include "python/backend.hpp"

namespace td::python {
namespace {

using GroupHandle = c10::intrusive_ptr<c10d::ProcessGroup>;

std::string attach(const GroupHandle& group, const std::vector<int64_t>& globalRanks,
                   const std::string& prefix) {
  return attachSharedMemory(*group, {group->getRank(), {globalRanks.begin(), globalRanks.end()}}, prefix);
}

}  // namespace
}  // namespace td::python

// Installs the kernels and defines torch.ops.torch_distributor. Returns why it could not, or null.
extern "C" [[gnu::visibility("default")]] const char* torch_distributor_start() try {
  using namespace td::python;
  td::installKernels();
  // Never freed, since that would remove the operators.
  auto& library =
      *new torch::Library(torch::Library::DEF, "torch_distributor", std::nullopt, __FILE__, __LINE__);
  library.def("attach", attach);
  library.def("settle", [](const GroupHandle& group) { settle(*group); });
  return nullptr;
} catch (const std::exception& error) {
  return strdup(error.what());
}
