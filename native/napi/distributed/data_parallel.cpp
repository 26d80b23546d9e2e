// What lib/distributed/data-parallel.ts calls. distributed/gradient_averager.hpp explains the lifetimes.

#include "distributed/gradient_averager.hpp"
#include "napi/exports.hpp"
#include "napi/opaque.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

// Only the JavaScript wrapper owns one of these, while autograd graphs share the averager in it.
struct Wrapper {
  std::shared_ptr<GradientAverager> averager;
};

using WrapperPtr = std::shared_ptr<Wrapper>;

struct Known {
  std::weak_ptr<GradientAverager> averager;
  std::weak_ptr<Wrapper> wrapper;
};

// The averagers of this thread that still exist.
std::vector<Known>& knownAveragers() {
  thread_local std::vector<Known> known;
  std::erase_if(known, [](const Known& each) { return each.averager.expired(); });
  return known;
}

GradientAverager& toAverager(Napi::Value value) { return *Opaque<WrapperPtr>::unwrap(value)->averager; }

Napi::Value createAverager(Arguments info) {
  const auto options = info[3].As<Napi::Object>();
  const auto averager = std::make_shared<GradientAverager>(
      Opaque<GroupPtr>::unwrap(info[0]), toVector(info[1], toTensor), toVector(info[2], toString),
      GradientAverager::Options{toInt64(options.Get("bucketBytes")),
                                toBool(options.Get("findUnusedParameters")),
                                toBool(options.Get("gradientAsBucketView"))});
  const auto wrapper = std::make_shared<Wrapper>(Wrapper{averager});
  knownAveragers().push_back({averager, wrapper});
  return Opaque<WrapperPtr>::wrap(info.Env(), wrapper, 16 << 10);
}

void stopAverager(Arguments info) { toAverager(info[0]).stop(); }
void beginForward(Arguments info) { toAverager(info[0]).beginForward(toBool(info[1])); }

void shadowBackward(Arguments info) { toAverager(info[0]).shadowBackward(); }

Napi::Value endForward(Arguments info) {
  const Tensors joined = toAverager(info[0]).endForward(toVector(info[1], toTensor), toBool(info[2]));
  return toArray(info.Env(), joined,
                 [&](const at::Tensor& output) { return fromTensor(info.Env(), output); });
}

// Of the averagers that would capture this backward pass, stops those whose wrappers have been freed, and
// returns whether any is left.
bool stopDroppedAveragers(Arguments info) {
  const at::Tensor root = toTensor(info[0]);
  bool anyLeft = false;
  for (const Known& known : knownAveragers()) {
    const auto averager = known.averager.lock();
    if (!averager || !averager->wouldCapture(root)) continue;
    if (known.wrapper.expired()) {
      averager->stop();
    } else {
      anyLeft = true;
    }
  }
  return anyLeft;
}

void broadcastTensors(Arguments info) {
  broadcastFromFirstRank(Opaque<GroupPtr>::unwrap(info[0]), toVector(info[1], toTensor));
}

}  // namespace

void exportDataParallel(Napi::Object exports) {
  exportFunction<createAverager>(exports, "createAverager");
  exportFunction<stopAverager>(exports, "stopAverager");
  exportFunction<beginForward>(exports, "beginForward");
  exportFunction<shadowBackward>(exports, "shadowBackward");
  exportFunction<endForward>(exports, "endForward");
  exportFunction<stopDroppedAveragers>(exports, "stopDroppedAveragers");
  exportFunction<broadcastTensors>(exports, "broadcastTensors");
}

}  // namespace td
