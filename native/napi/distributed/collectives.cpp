#include <array>
#include <future>

#include "distributed/objects.hpp"
#include "napi/background.hpp"
#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/opaque.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

// In the order of napi_typedarray_type.
constexpr std::array kArrayDtypes{c10::kChar,   c10::kByte, c10::kByte,   c10::kShort,
                                  c10::kUInt16, c10::kInt,  c10::kUInt32, c10::kFloat,
                                  c10::kDouble, c10::kLong, c10::kUInt64, c10::kHalf};

// A typed array, a tensor's handle, or nothing.
Operand toOperand(Napi::Value value) {
  const napi_valuetype type = value.Type();
  if (type == napi_number) return Operand(toTensor(value));
  if (type != napi_object) return {};

  // Older Node leaves the type of a Float16Array unset.
  auto arrayType = static_cast<napi_typedarray_type>(kArrayDtypes.size() - 1);
  size_t length = 0;
  void* data = nullptr;
  const auto status =
      napi_get_typedarray_info(value.Env(), value, &arrayType, &length, &data, nullptr, nullptr);
  TORCH_CHECK_TYPE(status == napi_ok, "Expected a Tensor or a typed array.");
  TORCH_CHECK_TYPE(length > 0 || !value.As<Napi::TypedArray>().ArrayBuffer().IsDetached(),
                   "This typed array's buffer is detached: it was transferred to another thread or buffer.");
  const c10::ScalarType dtype = kArrayDtypes.at(arrayType);
  return {{static_cast<std::byte*>(data), length * c10::elementSize(dtype)}, dtype};
}

// The arguments are (group, kind | op << 8, peer, output, input, extras). Reading an object's property
// through Node-API is slow, so only the rare options are in one.
Request toRequest(Arguments info, const Group& group) {
  const int code = toInt(info[1]);
  Operation operation{{.kind = static_cast<Kind>(code & 0xff),
                       .op = static_cast<ReduceOp>(code >> 8),
                       .peer = toInt(info[2])}};
  TORCH_CHECK_TYPE(operation.kind <= Kind::Recv && operation.op <= ReduceOp::Bxor, "Unknown collective.");
  operation.timeout = group.timeout;
  if (info[5].IsObject()) {
    const auto extras = info[5].As<Napi::Object>();
    const auto read = [&](const char* name, auto& field, auto convert) {
      if (const Napi::Value value = extras.Get(name); !value.IsUndefined()) field = convert(value);
    };
    const auto toSplits = [](Napi::Value value) { return toVector(value, toInt64); };
    read("tag", operation.tag, toInt);
    read("timeoutMs", operation.timeout, [](Napi::Value value) { return Milliseconds(toInt64(value)); });
    read("inputSplits", operation.inputSplits, toSplits);
    read("outputSplits", operation.outputSplits, toSplits);
  }
  return {std::move(operation), toOperand(info[3]), toOperand(info[4]), group.members};
}

void runCollective(Arguments info) {
  Group& group = *Opaque<GroupPtr>::unwrap(info[0]);
  group.runNow(toRequest(info, group));
}

// Returns false, and never calls back, if the collective is already done.
bool startCollective(Arguments info) {
  const GroupPtr& group = Opaque<GroupPtr>::unwrap(info[0]);
  Request request = toRequest(info, *group);
  if (group->tryNow(request)) return false;
  SerialQueue& queue = group->queueFor(request.operation());
  const auto work = [group, request = std::move(request)]() -> Result {
    group->execute(request);
    return nullptr;
  };
  inBackground(info, queue, work, {info[3], info[4]});
  return true;
}

using Queued = Opaque<std::shared_future<void>>;

// For tensors, which the request keeps alive. It is waited for with `waitForCollective`, or not at all.
Napi::Value queueCollective(Arguments info) {
  TORCH_CHECK_TYPE(info[3].IsNumber() && info[4].IsNumber(), "Only a collective of tensors can be queued.");
  const GroupPtr& group = Opaque<GroupPtr>::unwrap(info[0]);
  Request request = toRequest(info, *group);
  SerialQueue& queue = group->queueFor(request.operation());
  const auto done = std::make_shared<std::promise<void>>();
  const std::shared_future<void> future = done->get_future();
  queue.post([group, request = std::move(request), done]() -> SerialQueue::Afterwards {
    try {
      group->execute(request);
      return [done] { done->set_value(); };
    } catch (...) {
      return [done, error = std::current_exception()] { done->set_exception(error); };
    }
  });
  return Queued::wrap(info.Env(), future, 256);
}

void waitForCollective(Arguments info) { Queued::unwrap(info[0]).get(); }

// (group, bytes, root or null for every rank): gives the bytes of the root, or of every rank, in an array.
std::function<Result()> toBlobExchange(Arguments info) {
  const auto bytes = toBytes(info[1]);
  return [group = Opaque<GroupPtr>::unwrap(info[0]), ours = Blob(bytes.begin(), bytes.end()),
          root = info[2].IsNull() ? std::nullopt : std::optional(toInt(info[2]))]() mutable -> Result {
    std::vector<Blob> blobs;
    if (root) {
      blobs.push_back(broadcastBlob(*group, std::move(ours), *root));
    } else {
      blobs = allGatherBlobs(*group, std::move(ours));
    }
    return [blobs = std::move(blobs)](Napi::Env env) {
      return toArray(env, blobs, [env](const Blob& blob) {
        return Napi::Buffer<std::byte>::Copy(env, blob.data(), blob.size());
      });
    };
  };
}

SerialQueue& collectiveQueue(Napi::Value group) {
  return Opaque<GroupPtr>::unwrap(group)->queueFor({{Kind::AllGather}});
}

Napi::Value runBlobExchange(Arguments info) {
  collectiveQueue(info[0]).drain();
  return toBlobExchange(info)()(info.Env());
}

void startBlobExchange(Arguments info) { inBackground(info, collectiveQueue(info[0]), toBlobExchange(info)); }

}  // namespace

void exportCollectives(Napi::Object exports) {
  exportFunction<runCollective>(exports, "runCollective");
  exportFunction<startCollective>(exports, "startCollective");
  exportFunction<queueCollective>(exports, "queueCollective");
  exportFunction<waitForCollective>(exports, "waitForCollective");
  exportFunction<runBlobExchange>(exports, "runBlobExchange");
  exportFunction<startBlobExchange>(exports, "startBlobExchange");
}

}  // namespace td
