#include "distributed/hierarchy.hpp"

#include <algorithm>
#include <stdexcept>

#include "distributed/agreement.hpp"
#include "distributed/reduce.hpp"

namespace td {
namespace {

// Below this, another rail costs more in waits and system calls than it saves.
constexpr size_t kSmallestSlice = 64 << 10;
// A rank that waits for its host's rails gives them this much longer than the timeout. They then time out
// first, and it reports their reason in place of blaming them.
constexpr Milliseconds kRailAllowance{1000};

// What the ranks exchange before every collective. Small data goes with it, and needs no second exchange.
struct Call {
  Signature signature;
  std::byte smallData[112];
};

// A buffer, cut into equal slices. The last also takes the elements that are left over.
struct Slices {
  Bytes data;
  int count;
  size_t bytes;

  Bytes even() const { return data.first(count * bytes); }
  Bytes leftOver() const { return data.subspan(count * bytes); }
  Bytes evenSlice(int rail) const { return data.subspan(rail * bytes, bytes); }
  Bytes slice(int rail) const { return rail == count - 1 ? data.subspan(rail * bytes) : evenSlice(rail); }
};

class HierarchicalTransport final : public Transport {
 public:
  HierarchicalTransport(Hierarchy hierarchy, bool checksAll)
      : Transport(hierarchy.whole->members),
        hosts_(std::move(hierarchy.hosts)),
        whole_(std::move(hierarchy.whole)),
        local_(std::move(hierarchy.local)),
        rail_(std::move(hierarchy.rail)),
        checksAll_(checksAll),
        places_(members.size()) {
    for (int host = 0; host < std::ssize(hosts_); ++host) {
      const int size = static_cast<int>(hosts_[host].size());
      for (int index = 0; index < size; ++index) places_.at(hosts_[host][index]) = {host, index};
      rails_ = std::min(rails_, size);
      largestHost_ = std::max(largestHost_, size);
    }
    here_ = places_[members.rank];
    if (here_.index != local_->members.rank || (here_.index < rails_) != bool(rail_))
      throw std::invalid_argument("The transports do not fit the hosts.");
  }

  void run(const Operation& operation) override {
    if (operation.isPointToPoint() || (operation.kind == Kind::MonitoredBarrier && !checksAll_))
      return whole_->run(operation);
    const bool isSmall = (operation.kind == Kind::AllReduce || operation.kind == Kind::AllGather) &&
                         operation.bytes() <= sizeof(Call::smallData);
    const std::vector<Call> calls = compareCalls(operation, isSmall ? operation.input : Bytes());
    if (isSmall) return readSmallData(operation, calls);

    switch (operation.kind) {
      case Kind::AllReduce: return allReduce(operation, operation.output);
      case Kind::Reduce: return reduceToRoot(operation);
      case Kind::ReduceScatter: return reduceScatter(operation);
      case Kind::Broadcast: return broadcast(operation);
      case Kind::AllGather: return allGather(operation);
      case Kind::AllToAll: agreeOnSplits(operation, *this); return whole_->run(operation);
      case Kind::Barrier: return;  // comparing the calls has waited for every rank
      default: return whole_->run(operation);
    }
  }

  void leave(const std::string& reason) override {
    local_->leave(reason);
    if (rail_) rail_->leave(reason);
    whole_->leave(reason);
  }

  void checkPresent(const std::vector<int>& ranks) const override {
    std::vector<int> indices;
    for (const int rank : ranks) {
      if (places_[rank].host == here_.host) indices.push_back(places_[rank].index);
    }
    local_->checkPresent(indices);
  }

 private:
  struct Place {
    int host;
    int index;  // among its host's ranks
  };

  // One stage of `operation`. A stage that reduces only sums for an average, since hosts may differ in size.
  Operation stage(const Operation& operation, Kind kind, Bytes output, Bytes input, int root = 0) const {
    Operation result = onBytes(kind, output, input, operation.timeout, root);
    if (result.reduces()) {
      const Signature plain = withPlainElements(operation);
      result.op = plain.op == ReduceOp::Avg ? ReduceOp::Sum : plain.op;
      result.dtype = plain.dtype;
      result.count = static_cast<int64_t>(output.size() / c10::elementSize(plain.dtype));
    }
    result.partOf = &operation.subject();
    result.partOfGroup = &members;
    return result;
  }

  void runAfterRails(Operation operation) {
    operation.timeout += kRailAllowance;
    local_->run(operation);
  }

  std::vector<Call> compareCalls(const Operation& operation, Bytes smallData) {
    Call ours{operation, {}};
    std::ranges::copy(smallData, ours.smallData);
    std::vector<Call> calls(members.size());
    allGather(stage(operation, Kind::AllGather, bytesOf(calls), bytesOf(ours)));
    std::vector<Signature> signatures;
    for (const Call& call : calls) signatures.push_back(call.signature);
    checkSignatures(signatures, members);
    return calls;
  }

  void readSmallData(const Operation& operation, const std::vector<Call>& calls) const {
    std::vector<const std::byte*> sources;
    for (const Call& call : calls) sources.push_back(call.smallData);
    if (operation.reduces()) return reduce(operation, operation.output.data(), sources, operation.bytes());
    std::byte* next = operation.output.data();
    for (const std::byte* source : sources) next = std::copy_n(source, operation.bytes(), next);
  }

  Slices cut(Bytes data) const {
    const int count = static_cast<int>(std::clamp<size_t>(data.size() / kSmallestSlice, 1, rails_));
    return {data, count, data.size() / count / 64 * 64};  // whole cache lines, and so whole elements
  }

  bool isAlone() const { return local_->members.size() == 1; }
  bool allCarry(const Slices& slices) const { return slices.count == local_->members.size(); }
  bool carries(const Slices& slices) const { return here_.index < slices.count; }

  // Leaves each slice, reduced over this host, with the rank that carries it.
  void reduceOnHost(const Operation& operation, const Slices& slices) {
    if (isAlone()) return;
    if (allCarry(slices))
      local_->run(stage(operation, Kind::ReduceScatter, slices.evenSlice(here_.index), slices.even()));
    const Bytes rest = allCarry(slices) ? slices.leftOver() : slices.data;
    if (!rest.empty()) local_->run(stage(operation, Kind::AllReduce, rest, rest));
  }

  // Copies each slice from the rank that carries it to the rest of this host.
  void shareOnHost(const Operation& operation, const Slices& slices) {
    if (isAlone()) return;
    const auto broadcastFrom = [&](int rail, Bytes data) {
      if (!data.empty()) runAfterRails(stage(operation, Kind::Broadcast, data, data, rail));
    };
    if (allCarry(slices)) {
      runAfterRails(stage(operation, Kind::AllGather, slices.even(), slices.evenSlice(here_.index)));
      broadcastFrom(slices.count - 1, slices.leftOver());
    } else {
      for (int rail = 0; rail < slices.count; ++rail) broadcastFrom(rail, slices.slice(rail));
    }
  }

  // Reduces `data` for every host, or only for `rootHost` if `kind` is Reduce.
  void reduceInStages(const Operation& operation, Bytes data, Kind kind, int rootHost) {
    if (data.empty()) return;
    const Slices slices = cut(data);
    const bool receives = kind == Kind::AllReduce || here_.host == rootHost;
    reduceOnHost(operation, slices);
    if (carries(slices)) {
      const Bytes slice = slices.slice(here_.index);
      const Operation between = stage(operation, kind, slice, slice, rootHost);
      rail_->run(between);
      if (receives && operation.op == ReduceOp::Avg) divide(between.dtype, slice, members.size());
    }
    if (receives) shareOnHost(operation, slices);
  }

  void allReduce(const Operation& operation, Bytes data) {
    reduceInStages(operation, data, Kind::AllReduce, 0);
  }

  void reduceToRoot(const Operation& operation) {
    const int rootHost = places_[operation.peer].host;
    if (members.rank == operation.peer)
      return reduceInStages(operation, operation.output, Kind::Reduce, rootHost);
    std::vector<std::byte> copy(operation.input.begin(), operation.input.end());
    reduceInStages(operation, copy, Kind::Reduce, rootHost);
  }

  // An allReduce of a copy, as Gloo's own is.
  void reduceScatter(const Operation& operation) {
    std::vector<std::byte> copy(operation.input.begin(), operation.input.end());
    allReduce(operation, copy);
    std::copy_n(copy.data() + members.rank * operation.bytes(), operation.bytes(), operation.output.data());
  }

  void broadcast(const Operation& operation) {
    const Bytes data = operation.output;
    if (data.empty()) return;
    const Slices slices = cut(data);
    const Place root = places_[operation.peer];
    if (here_.host == root.host && !isAlone())
      local_->run(stage(operation, Kind::Broadcast, data, data, root.index));
    if (carries(slices)) {
      const Bytes slice = slices.slice(here_.index);
      rail_->run(stage(operation, Kind::Broadcast, slice, slice, root.host));
    }
    if (here_.host != root.host) shareOnHost(operation, slices);
  }

  // The first rail carries it all. Gloo takes blocks of one size, so each host's is as large as the
  // largest's.
  void allGather(const Operation& operation) {
    const size_t share = operation.bytes();
    if (share == 0) return;
    const auto slotOf = [&](int rank) { return places_[rank].host * largestHost_ + places_[rank].index; };
    bool inRankOrder = std::ssize(hosts_) * largestHost_ == members.size();
    for (int rank = 0; rank < members.size(); ++rank) inRankOrder &= slotOf(rank) == rank;

    std::vector<std::byte> block(here_.index == 0 ? largestHost_ * share : 0);
    local_->run(stage(operation, Kind::Gather, block, operation.input));
    if (here_.index == 0) {
      std::vector<std::byte> blocks(inRankOrder ? 0 : hosts_.size() * block.size());
      rail_->run(stage(operation, Kind::AllGather, inRankOrder ? operation.output : Bytes(blocks), block));
      for (int rank = 0; !inRankOrder && rank < members.size(); ++rank)
        std::copy_n(blocks.data() + slotOf(rank) * share, share, operation.output.data() + rank * share);
    }
    if (!isAlone()) runAfterRails(stage(operation, Kind::Broadcast, operation.output, operation.output));
  }

  const std::vector<std::vector<int>> hosts_;
  const TransportPtr whole_;
  const TransportPtr local_;
  const TransportPtr rail_;
  const bool checksAll_;
  std::vector<Place> places_;  // of each rank
  Place here_{};
  int rails_ = members.size();
  int largestHost_ = 0;
};

}  // namespace

TransportPtr joinHosts(Hierarchy hierarchy, bool checksAll) {
  if (!hierarchy.whole || !hierarchy.local) throw std::invalid_argument("Hosts need Gloo and shared memory.");
  const auto transport = std::make_shared<HierarchicalTransport>(std::move(hierarchy), checksAll);
  // For sends and receives, and to name a peer that Gloo has lost. Collectives are compared above.
  return withChecks(transport, transport, [](const Operation&) { return true; });
}

}  // namespace td
