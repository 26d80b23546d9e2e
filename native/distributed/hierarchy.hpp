// The transport of a group that spans hosts with several ranks each. Data is combined inside each host on
// shared memory, so that it goes between the hosts once and not once for each rank.
//
//   rail    A Gloo group with one rank of every host: rail n has the nth. There are as many rails as the
//           smallest host has ranks.
//   slice   The range of a buffer that one rail carries between the hosts. Rails work at the same time, each
//           with cores and connections of its own.
//
// An allReduce has three stages. Each host reduces its ranks' data, and leaves slice n with its rank in rail
// n. Each rail all-reduces its slice. Each host then copies the slices to all its ranks. Every element is
// computed by one rail and only copied afterwards, so all ranks get the same bits.
//
// An allReduce or allGather of a few numbers goes with the comparison of the ranks' calls instead.
// Collectives in which every byte has one receiver gain nothing from this, and go over Gloo directly.

#pragma once

#include "distributed/transport.hpp"

namespace td {

struct Hierarchy {
  std::vector<std::vector<int>> hosts;  // the group's ranks on each host, in order
  TransportPtr whole;                   // Gloo, between all ranks
  TransportPtr local;                   // shared memory, between this host's ranks
  TransportPtr rail;                    // null on a rank that is in no rail
};

// The ranks compare their calls first, since a mismatch that only one host saw would leave the others
// waiting. That cannot name a missing rank of another host, which is what monitoredBarrier is for. So it is
// compared only if `checksAll`.
TransportPtr joinHosts(Hierarchy hierarchy, bool checksAll);

}  // namespace td
