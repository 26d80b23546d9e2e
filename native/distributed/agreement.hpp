#pragma once

#include <functional>

#include "distributed/transport.hpp"

// Checks that the ranks called the same operation. Every rank of a collective compares the same signatures,
// so either all of them throw or none does, and the group stays usable.
namespace td {

// `signatures` has each rank's, in rank order.
void checkSignatures(std::span<const Signature> signatures, const Membership& members);

// Throws unless what was sent has the dtype and length of the recv's buffer.
void checkMessage(const Signature& sent, const Signature& expected, const Membership& members);

// Exchanges an allToAll's splits over `transport`, checks them, and returns the largest.
int64_t agreeOnSplits(const Operation& operation, Transport& transport);

// Gloo aborts the process on unequal sizes, and NCCL hangs. This compares signatures over `checker` first,
// which may be `inner` itself. It leaves out the collectives for which `skips` is true.
using Skips = std::function<bool(const Operation&)>;
TransportPtr withChecks(TransportPtr inner, TransportPtr checker, Skips skips = nullptr);

}  // namespace td
