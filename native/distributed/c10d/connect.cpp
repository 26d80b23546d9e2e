#include "distributed/c10d/connect.hpp"

#include <pthread.h>

#include <future>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "distributed/c10d/transport.hpp"

#ifdef TD_WITH_CUDA
#include <c10/cuda/CUDAFunctions.h>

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
