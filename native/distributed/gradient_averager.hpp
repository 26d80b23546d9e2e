#pragma once

#include <ATen/core/Tensor.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "distributed/group.hpp"

namespace td {

using Tensors = std::vector<at::Tensor>;

// The native half of DistributedDataParallel, around c10d's Reducer. The Reducer hooks into each parameter.
// Once a forward pass has armed it, the next backward pass to reach those parameters all-reduces their
// gradients, a bucket at a time, whatever graph that pass runs on.
//
// In Python the hooks go the moment that the wrapper is dropped. A garbage collector frees it at a different
// time on each rank, and whether a rank all-reduces must not depend on that. So:
//
//   - The graph of a forward pass keeps this object alive. A backward pass through it is always averaged.
//   - Before a backward pass on any other graph, the caller asks `wouldCapture`. If the answer is yes, it
//     collects garbage to learn whether the wrapper still exists, and calls `stop` if it does not.
class GradientAverager : public std::enable_shared_from_this<GradientAverager> {
 public:
  struct Options {
    int64_t bucketBytes;
    bool findUnusedParameters;
    bool gradientAsBucketView;
  };

  GradientAverager(GroupPtr group, const Tensors& parameters, const std::vector<std::string>& names,
                   Options options);
  ~GradientAverager();

  // Call these around each forward pass that records a graph. `willAverage` is false inside no_sync. If
  // `endForward` returns tensors, the caller must use them in place of `outputs`.
  void beginForward(bool willAverage);
  Tensors endForward(const Tensors& outputs, bool willAverage);

  // For a rank that has no batch: makes the collectives of one backward pass, and adds zeros to the average.
  void shadowBackward();

  // Whether a backward pass from `root` would be averaged though it goes through none of our forward passes.
  bool wouldCapture(const at::Tensor& root) const;

  // Removes the hooks and frees the buckets, for good.
  void stop();

 private:
  class Reducer;

  // Autograd numbers the nodes that a thread makes in sequence, so a forward pass is a range of numbers.
  struct Pass {
    uint64_t begin;
    uint64_t end;
  };

  Reducer& running() const;
  bool isFromForward(uint64_t sequenceNumber) const;

  const GroupPtr group_;
  std::unique_ptr<Reducer> reducer_;
  const bool findsUnused_;
  std::deque<Pass> passes_;  // the most recent ones, oldest first
};

// Copies the tensors from the group's first rank to the others, in as few collectives as will hold them.
void broadcastFromFirstRank(GroupPtr group, const Tensors& tensors);

}  // namespace td
