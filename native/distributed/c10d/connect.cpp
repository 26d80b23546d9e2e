#include "distributed/c10d/connect.hpp"

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "distributed/c10d/transport.hpp"

#ifdef TD_WITH_CUDA
#include <c10/cuda/CUDAFunctions.h>

#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

namespace td {

TransportPtr connectGloo(const StorePtr& store, Membership members, const std::string& address,
                         Milliseconds timeout) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options =
      address.empty() ? Gloo::Options::create_default(timeout) : Gloo::Options::create(timeout);
  if (!address.empty()) options->devices.push_back(Gloo::createDeviceForHostname(address));
  options->threads = 1;  // collectives come one at a time
  auto backend = c10::make_intrusive<Gloo>(store, members.rank, members.size(), options);
  return std::make_shared<C10dTransport>(std::move(members), std::move(backend));
}

#ifdef TD_WITH_CUDA
TransportPtr connectNccl(const StorePtr& store, Membership members, int device, Milliseconds timeout) {
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(device));
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  // Our own wait times out first and throws. NCCL's watchdog would abort the process.
  options->timeout = 2 * timeout + std::chrono::minutes(1);
  options->global_ranks_in_group.assign(members.globalRanks.begin(), members.globalRanks.end());
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, members.rank, members.size(), options);
  return std::make_shared<C10dTransport>(std::move(members), std::move(backend));
}
#else
TransportPtr connectNccl(const StorePtr&, Membership, int, Milliseconds) {
  throw std::runtime_error("This addon was built without CUDA.");
}
#endif

}  // namespace td
