#include "distributed/shm/exchange.hpp"

#include <algorithm>
#include <numeric>

#include "distributed/agreement.hpp"

namespace td::shm {
namespace {

constexpr size_t kLargestSlot = 256 << 10;  // so that a rank's slots and a peer's fit in the L2 cache
constexpr size_t kAllSlots = 16 << 20;      // with many ranks, slots shrink to keep to this

}  // namespace

// A slot divides evenly into a whole number of cache lines for each rank.
size_t Exchange::capacityFor(int size) {
  const size_t unit = size_t{64} * size;
  return std::max(std::min(kLargestSlot, kAllSlots / (2 * size)) / unit, size_t{1}) * unit;
}

Exchange::Exchange(std::byte* memory, const PeerMonitor& monitor, const Membership& members)
    : memory_(memory),
      monitor_(monitor),
      members_(members),
      capacity_(capacityFor(members.size())),
      everyone_(members.size()) {
  std::iota(everyone_.begin(), everyone_.end(), 0);
}

bool Exchange::allPostSoon() const {
  return std::ranges::all_of(everyone_, [&](int rank) {
    const SharedCounter& posted = headerOf(rank).posted;
    const uint32_t seen = posted.value();
    return seen == step_ || posted.changesSoon(seen);
  });
}

void Exchange::waitForAll(const Operation& operation) const {
  const auto missing = [this] {
    std::vector<int> ranks = everyone_;
    std::erase_if(ranks, [this](int rank) { return headerOf(rank).posted.value() == step_; });
    return ranks;
  };
  for (const int rank : everyone_) {
    SharedCounter& posted = headerOf(rank).posted;
    const uint32_t seen = posted.value();
    if (seen != step_ && !posted.changesSoon(seen))
      monitor_.sleepOn(posted, seen, {operation, everyone_, missing});
  }
}

void Exchange::checkAgreement() const {
  const Signature& ours = headerOf(members_.rank).signature;
  if (std::ranges::all_of(everyone_, [&](int rank) { return headerOf(rank).signature == ours; })) return;
  std::vector<Signature> signatures;
  for (const int rank : everyone_) signatures.push_back(headerOf(rank).signature);
  checkSignatures(signatures, members_);
}

}  // namespace td::shm
