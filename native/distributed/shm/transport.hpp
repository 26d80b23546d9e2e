// The shared-memory transport, for ranks on one host. The other files of this folder use these terms.
//
//   segment   The one block of memory that all ranks of a group map. Its size depends only on their number.
//   slot      A buffer in the segment, of up to 256 KiB, that one rank fills for the others to read.
//   step      One round of a collective: each rank fills its slot, posts it (marks it as ready), waits
//             until all ranks have posted, and reads the slots that it needs.
//   share     The data of one rank in a collective, which is `Operation::bytes()` long. In allReduce or
//             broadcast it is the whole buffer. The output of allGather, and the input of scatter or
//             reduceScatter, hold one share for each rank.
//   piece     The range of a share that goes through in one step. A share too long for a slot takes several.
//   part      In an allReduce of over 4 KiB, the range of a piece that one rank reduces for all the others.
//
// So a 1 MiB allReduce between two ranks is four pieces of 256 KiB, each of two parts of 128 KiB.
//
// The segment has three regions, each with a class of its own:
//
//   | a status for each rank | two slots for each rank | a ring for each ordered pair of ranks |
//     PeerMonitor              Exchange, Collectives     PointToPoint

#pragma once

#include "distributed/shm/collectives.hpp"
#include "distributed/shm/point_to_point.hpp"
#include "distributed/transport.hpp"

namespace td::shm {

class SharedMemoryTransport final : public Transport {
 public:
  // Rank 0 passes an empty `address`, which creates the segment. The others pass rank 0's `address()`.
  SharedMemoryTransport(Membership membership, const std::string& address);

  const std::string& address() const { return segment_.address(); }

  void run(const Operation& operation) override;
  bool tryRun(const Operation& operation) override { return collectives_.tryRun(operation); }
  void leave(const std::string& reason) override { monitor_.leave(reason); }
  void checkPresent(const std::vector<int>& ranks) const override { monitor_.checkPresent(ranks); }

  // For a receive from any rank, which Python has.
  bool hasMessage(int peer, int tag) { return pointToPoint_.hasMessage(peer, tag); }
  bool isAlone() const { return monitor_.isAlone(); }

  bool isInherited() const { return segment_.isInherited(); }

 private:
  const size_t exchangeAt_ = PeerMonitor::bytesFor(members.size());
  const size_t ringsAt_ = exchangeAt_ + Exchange::bytesFor(members.size());
  Segment segment_;
  PeerMonitor monitor_{segment_, segment_.data(), members};
  Exchange exchange_{segment_.data() + exchangeAt_, monitor_, members};
  Collectives collectives_{exchange_, members};
  PointToPoint pointToPoint_{segment_.data() + ringsAt_, monitor_, members};
};

}  // namespace td::shm
