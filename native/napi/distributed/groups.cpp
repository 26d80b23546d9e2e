// Making and ending groups. lib/distributed/connect.ts decides which transports a group gets.

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "distributed/agreement.hpp"
#include "distributed/group.hpp"
#include "distributed/hierarchy.hpp"
#include "distributed/shm/handshake.hpp"
#include "napi/background.hpp"
#include "napi/distributed/stores.hpp"
#include "napi/exports.hpp"
#include "napi/opaque.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

using OpaqueTransport = Opaque<TransportPtr>;

Membership toMembership(Napi::Value value) {
  const auto object = value.As<Napi::Object>();
  Membership members{toInt(object.Get("rank")), toVector(object.Get("ranks"), toInt)};
  TORCH_CHECK_INDEX(members.rank >= 0 && members.rank < members.size(), "The rank is outside the group.");
  return members;
}

// Moves the transport out of its JavaScript object, so that closing the group frees it without a garbage
// collection.
TransportPtr take(Napi::Value value) {
  return value.IsNull() ? nullptr : std::move(OpaqueTransport::unwrap(value));
}

using HandshakePtr = std::shared_ptr<shm::Handshake>;

Napi::Value startHandshake(Arguments info) {
  const shm::Handshake::Options options{toString(info[1]), toBool(info[2]), Milliseconds(toInt64(info[3]))};
  return Opaque<HandshakePtr>::wrap(info.Env(),
                                    std::make_shared<shm::Handshake>(toMembership(info[0]), options));
}

void advanceHandshake(Arguments info) {
  const HandshakePtr handshake = Opaque<HandshakePtr>::unwrap(info[0]);
  TORCH_CHECK(handshake, "This handshake has ended.");
  const StoreHandlePtr handle = Opaque<StoreHandlePtr>::unwrap(info[1]);
  inBackground(info, handle->queue, [handshake, handle, prefix = toString(info[2])]() -> Result {
    auto outcome = handshake->advance(*c10::make_intrusive<c10d::PrefixStore>(prefix, handle->opened()));
    if (!outcome) return nullptr;
    return [outcome = std::move(*outcome)](Napi::Env env) mutable -> Napi::Value {
      auto result = Napi::Object::New(env);
      result.Set("transport",
                 outcome.transport ? OpaqueTransport::wrap(env, std::move(outcome.transport)) : env.Null());
      if (!outcome.shmError.empty()) result.Set("shmError", outcome.shmError);
      return result;
    };
  });
}

void endHandshake(Arguments info) { Opaque<HandshakePtr>::unwrap(info[0]).reset(); }

void discardTransport(Arguments info) { take(info[0]); }

void openGloo(Arguments info) {
  const StoreHandlePtr handle = Opaque<StoreHandlePtr>::unwrap(info[1]);
  inBackground(info, handle->queue,
               [handle, members = toMembership(info[0]), prefix = toString(info[2]),
                timeout = Milliseconds(toInt64(info[3])), address = toString(info[4])]() -> Result {
                 const auto store = c10::make_intrusive<c10d::PrefixStore>(prefix, handle->opened());
                 return [transport = connectGloo(store, members, address, timeout)](Napi::Env env) mutable {
                   return OpaqueTransport::wrap(env, std::move(transport));
                 };
               });
}

Napi::Value openNccl(Arguments info) {
  const StoreHandlePtr handle = Opaque<StoreHandlePtr>::unwrap(info[1]);
  handle->queue.drain();
  const auto store = c10::make_intrusive<c10d::PrefixStore>(toString(info[2]), handle->opened());
  const Milliseconds timeout(toInt64(info[3]));
  return OpaqueTransport::wrap(info.Env(), connectNccl(store, toMembership(info[0]), timeout));
}

Napi::Value readGpuUuid(Arguments info) {
  const std::string uuid = gpuUuid(toInt(info[0]));
  return Napi::Buffer<char>::Copy(info.Env(), uuid.data(), uuid.size());
}

Napi::Value createGroup(Arguments info) {
  const auto parts = info[0].As<Napi::Object>();
  const TransportPtr shared = take(parts.Get("shm"));
  const TransportPtr gloo = take(parts.Get("gloo"));
  const TransportPtr rail = take(parts.Get("rail"));
  const TransportPtr nccl = take(parts.Get("nccl"));
  TORCH_CHECK_TYPE(shared || gloo, "A group needs a transport for host memory.");

  const bool checked = toBool(parts.Get("checked"));
  TransportPtr checker = shared ? shared : gloo;
  TransportPtr host = !gloo ? shared : checked ? withChecks(gloo, checker) : gloo;
  if (const Napi::Value hosts = parts.Get("hosts"); !hosts.IsNull()) {
    const auto toRanks = [](Napi::Value ranks) { return toVector(ranks, toInt); };
    host = checker = joinHosts({toVector(hosts, toRanks), gloo, shared, rail}, checked);
  }
  // NCCL connects at its first collective, and waits for the others without a timeout. So that one is always
  // checked, which is a wait with our timeout and our errors.
  const auto skips = [checked, first = true](const Operation&) mutable {
    return !std::exchange(first, false) && !checked;
  };
  const TransportPtr gpu = nccl ? withChecks(nccl, checker, skips) : nullptr;
  const Milliseconds timeout(toInt64(parts.Get("timeoutMs")));
  const auto counters = parts.Get("progress").As<Napi::Int32Array>();
  TORCH_CHECK_TYPE(counters.ByteLength() == sizeof(Progress), "Expected the counters of a group's progress.");
  const auto progress = reinterpret_cast<Progress*>(const_cast<int32_t*>(counters.Data()));
  const auto group = std::make_shared<Group>(host, gpu, timeout, progress);

  // When a worker thread ends, Node frees its typed arrays. Operations that still use them must stop first.
  info.Env().AddCleanupHook([weak = std::weak_ptr(group)] {
    if (const GroupPtr alive = weak.lock()) alive->abandon();
  });
  return Opaque<GroupPtr>::wrap(info.Env(), group);
}

void checkPresent(Arguments info) {
  Group& group = *Opaque<GroupPtr>::unwrap(info[0]);
  const auto ranks = toVector(info[1], toInt);
  for (const int rank : ranks) TORCH_CHECK_INDEX(rank >= 0 && rank < group.members.size(), "No such rank.");
  group.checkPresent(ranks);
}

void closeGroup(Arguments info) {
  const GroupPtr group = Opaque<GroupPtr>::unwrap(info[0]);
  SerialQueue queue;
  inBackground(info, queue, [group, finishClosing = group->beginClosing()]() -> Result {
    finishClosing();
    return nullptr;
  });
}

}  // namespace

void exportGroups(Napi::Object exports) {
  exportFunction<startHandshake>(exports, "startHandshake");
  exportFunction<advanceHandshake>(exports, "advanceHandshake");
  exportFunction<endHandshake>(exports, "endHandshake");
  exportFunction<openGloo>(exports, "openGloo");
  exportFunction<openNccl>(exports, "openNccl");
  exportFunction<readGpuUuid>(exports, "gpuUuid");
  exportFunction<discardTransport>(exports, "discardTransport");
  exportFunction<createGroup>(exports, "createGroup");
  exportFunction<checkPresent>(exports, "checkPresent");
  exportFunction<closeGroup>(exports, "closeGroup");
}

}  // namespace td
