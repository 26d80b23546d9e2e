#pragma once

#include <mutex>
#include <set>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "distributed/transport.hpp"

namespace td {

// Calls on one of libtorch's own backends, Gloo or NCCL, made as Python's torch.distributed makes them, so
// that Python ranks can be in the group.
class C10dTransport final : public Transport {
 public:
  C10dTransport(Membership membership, c10::intrusive_ptr<c10d::Backend> backend)
      : Transport(std::move(membership)), backend_(std::move(backend)) {}

  void run(const Operation& operation) override;
  void shutDown() override;
  void leave(const std::string& reason) override;

 private:
  using WorkPtr = c10::intrusive_ptr<c10d::Work>;

  void moveData(c10d::Backend& backend, const Operation& operation);
  void reduceNatively(c10d::Backend& backend, const Operation& operation);
  void reduceByGathering(c10d::Backend& backend, const Operation& operation);
  void finish(const WorkPtr& work, const Operation& operation);
  void pollNccl(c10d::Work& work, const Operation& operation);
  void waitAbortably(const WorkPtr& work, const Operation& operation);

  std::mutex mutex_;
  c10::intrusive_ptr<c10d::Backend> backend_;  // null once we have left
  std::set<c10d::Work*> transfers_;
};

}  // namespace td
