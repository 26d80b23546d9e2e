#include "napi/handle_table.hpp"

#include "napi/values.hpp"
#include "tensor/allocator.hpp"

#ifdef TD_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#endif

namespace td {
namespace {

constexpr int64_t kBytesPerHandle = 1024;  // TensorImpl, storage, autograd node and weak reference
constexpr uint8_t kSweepsUntilOld = 3;     // V8 promotes what survives two minor collections
constexpr int64_t kLittleBytes = 1 << 20;

int64_t allocatedDeviceBytes() {
  int64_t bytes = 0;
#ifdef TD_WITH_CUDA
  auto* allocator = c10::cuda::CUDACachingAllocator::get();
  if (!allocator->initialized()) return 0;
  for (c10::DeviceIndex device = 0; device < c10::cuda::device_count(); ++device) {
    bytes += allocator->getDeviceStats(device).allocated_bytes[0].current;
  }
#endif
  return bytes;
}

}  // namespace

HandleTable& HandleTable::of(Napi::Env env) {
  auto* table = env.GetInstanceData<HandleTable>();
  if (!table) env.SetInstanceData(table = new HandleTable(env));
  return *table;
}

HandleTable::~HandleTable() {
  for (const Record& record : records_) {
    if (record.owner) napi_delete_reference(env_, record.owner);
  }
}

HandleTable::Record& HandleTable::record(int handle) {
  if (static_cast<size_t>(handle) >= records_.size() || !records_[handle].tensor.defined()) {
    throw std::invalid_argument("This tensor has been disposed, by dispose(), `using` or torch.scope().");
  }
  return records_[handle];
}

inline int HandleTable::newHandle() {
  if (!dropped_.empty()) {
    clear(dropped_.back());
    dropped_.pop_back();
  }
  if (free_.empty()) {
    free_.push_back(static_cast<int>(records_.size()));
    records_.emplace_back();
  }
  const int handle = free_.back();
  free_.pop_back();
  return handle;
}

inline void HandleTable::setOwner(int handle, Napi::Value owner) {
  Record& owned = records_[handle];
  if (owned.owner || napi_create_reference(env_, owner, 0, &owned.owner) != napi_ok) {
    throw std::invalid_argument("A handle takes one owner, which must be an object.");
  }
  owned.sweepsSurvived = 0;
  if (!std::exchange(owned.listedAsYoung, true)) young_.push_back(handle);
}

void HandleTable::clear(int handle) {
  Record& cleared = records_[handle];
  if (cleared.owner) napi_delete_reference(env_, std::exchange(cleared.owner, nullptr));
  cleared.tensor.reset();
  if (cleared.object) objectBytes_ -= std::exchange(cleared.object, nullptr)->bytes;
  free_.push_back(handle);
}

int HandleTable::add(at::Tensor tensor) {
  // Asking CUDA's allocator is too slow for every operator: estimate here, and ask at each sweep.
  if (tensor.is_cuda()) deviceBytes_ += tensor.numel() * tensor.element_size();
  const int handle = newHandle();
  records_[handle].tensor = std::move(tensor);
  return handle;
}

void HandleTable::watch(int handle, Napi::Value owner) {
  record(handle);  // throws unless it is a tensor's
  setOwner(handle, owner);
}

void HandleTable::release(int handle) {
  record(handle);  // likewise
  clear(handle);
}

void HandleTable::addObject(std::unique_ptr<Object> object, Napi::Value owner) {
  const int handle = newHandle();
  objectBytes_ += object->bytes;
  records_[handle].object = std::move(object);
  setOwner(handle, owner);
}

bool HandleTable::isOwnerless(int handle) const {
  if (!records_[handle].owner) return false;
  napi_value owner = nullptr;
  napi_get_reference_value(env_, records_[handle].owner, &owner);
  return !owner;
}

void HandleTable::sweep(bool full) {
  const bool grewLittle = dataBytes() - dataBytesAfterSweep_ < kLittleBytes;
  for (int handle : dropped_) clear(handle);
  dropped_.clear();
  for (int handle = 0; full && handle < std::ssize(records_); ++handle) {
    if (isOwnerless(handle)) clear(handle);
  }
  std::erase_if(young_, [&](int handle) {
    Record& record = records_[handle];
    const bool ownerless = isOwnerless(handle);
    if (ownerless) grewLittle ? dropped_.push_back(handle) : clear(handle);
    record.listedAsYoung = !ownerless && record.owner && ++record.sweepsSurvived < kSweepsUntilOld;
    return !record.listedAsYoung;
  });
  deviceBytes_ = allocatedDeviceBytes();
  dataBytesAfterSweep_ = dataBytes();
}

int64_t HandleTable::dataBytes() const { return allocatedCpuBytes() + deviceBytes_ + objectBytes_; }

int64_t HandleTable::heldBytes() const {
  const auto handles = static_cast<int64_t>(records_.size() - free_.size() - dropped_.size());
  return dataBytes() + handles * kBytesPerHandle;
}

at::Tensor toTensor(Napi::Value handle) { return HandleTable::of(handle.Env()).get(toInt(handle)); }

Napi::Value fromTensor(Napi::Env env, at::Tensor tensor) {
  if (!tensor.defined()) return env.Null();
  return Napi::Number::New(env, HandleTable::of(env).add(std::move(tensor)));
}

}  // namespace td
