#pragma once

#include "distributed/transport.hpp"

// Do the ranks mean the same operation? Every rank of a collective sees the same evidence, so all throw or
// none does, and the group stays in step.
namespace td {

// `signatures` has each rank's, in rank order.
void checkSignatures(std::span<const Signature> signatures, const Membership& members);

void checkMessage(const Signature& sent, const Signature& expected, const Membership& members);

// Exchanges an allToAll's splits over `transport`, checks them, and returns the largest.
int64_t agreeOnSplits(const Call& call, Transport& transport);

// Gloo aborts the process on unequal sizes, and NCCL hangs. This compares signatures over `checker` first,
// which may be `inner` itself.
TransportPtr withChecks(TransportPtr inner, TransportPtr checker);

}  // namespace td
