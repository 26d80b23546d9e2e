#include "distributed/c10d/connect.hpp"

#include <pthread.h>

#include <future>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "distributed/c10d/transport.hpp"

#ifdef TD_WITH_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>

#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

namespace td {
namespace {

using Gloo = c10d::ProcessGroupGloo;

// Each Gloo device starts a socket thread, which busy-waits for a lock that senders hold. If that thread
// preempts a sender when it wakes, it spins for a whole time slice. A SCHED_BATCH thread does not preempt on
// waking, and threads inherit the policy, so this function runs on a temporary thread that takes it.
c10::intrusive_ptr<Gloo::Options> openDevices(const std::string& address, Milliseconds timeout) {
  const sched_param priority{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
  if (address.empty()) return Gloo::Options::create_default(timeout);
  auto options = Gloo::Options::create(timeout);
  options->devices.push_back(Gloo::createDeviceForHostname(address));
  return options;
}

}  // namespace

TransportPtr connectGloo(const StorePtr& store, Membership members, const std::string& address,
                         Milliseconds timeout) {
  const auto options = std::async(std::launch::async, openDevices, address, timeout).get();
  options->threads = 1;  // collectives come one at a time
  auto backend = c10::make_intrusive<Gloo>(store, members.rank, members.size(), options);
  return std::make_shared<C10dTransport>(std::move(members), std::move(backend));
}

#ifdef TD_WITH_CUDA
// When NCCL fails, c10d's watchdog thread sleeps for a minute, during which the backend cannot be destroyed,
// and then aborts the process. C10dTransport watches each collective itself, and the only way to have no
// watchdog is this variable, which the constructor reads.
TransportPtr connectNccl(const StorePtr& store, Membership members, Milliseconds timeout) {
  constexpr const char* kNoWatchdog = "TORCH_NCCL_BLOCKING_WAIT";
  const auto restore = c10::make_scope_exit([before = c10::utils::get_env(kNoWatchdog)] {
    before ? setenv(kNoWatchdog, before->c_str(), /*overwrite=*/1) : unsetenv(kNoWatchdog);
  });
  c10::utils::set_env(kNoWatchdog, "1");

  const auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout =
      timeout + std::chrono::minutes(1);  // limits an abort, which a short timeout must not cut off
  options->global_ranks_in_group.assign(members.globalRanks.begin(), members.globalRanks.end());
  auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, members.rank, members.size(), options);
  return std::make_shared<C10dTransport>(std::move(members), std::move(backend));
}

std::string gpuUuid(int device) {
  const cudaUUID_t& uuid = at::cuda::getDeviceProperties(static_cast<c10::DeviceIndex>(device))->uuid;
  return {uuid.bytes, sizeof(uuid.bytes)};
}
#else
constexpr const char* kNoCuda = "This addon was built without CUDA.";
TransportPtr connectNccl(const StorePtr&, Membership, Milliseconds) { throw std::runtime_error(kNoCuda); }
std::string gpuUuid(int) { throw std::runtime_error(kNoCuda); }
#endif

}  // namespace td
