#pragma once

#include <ATen/core/Tensor.h>
#include <napi.h>

#include <memory>
#include <vector>

namespace td {

// Everything native that one JavaScript thread holds: tensors, by integer handle, and other objects
// (opaque.hpp).
//
// Node-API runs finalizers only when the event loop turns, which a training loop may never let it do. But a
// garbage collection clears weak references at once. So each record has a weak reference to the JavaScript
// object that owns it, and `sweep` frees the records whose owners are gone. lib/torch/memory.ts decides when
// to collect and sweep.
class HandleTable {
 public:
  struct Object {
    explicit Object(int64_t estimate) : bytes(estimate) {}
    virtual ~Object() = default;
    const int64_t bytes;
  };

  static HandleTable& of(Napi::Env env);

  explicit HandleTable(napi_env env) : env_(env) {}
  ~HandleTable();

  int add(at::Tensor tensor);
  const at::Tensor& get(int handle) { return record(handle).tensor; }
  void replace(int handle, at::Tensor tensor) { record(handle).tensor = std::move(tensor); }
  void watch(int handle, Napi::Value owner);
  void release(int handle);

  void addObject(std::unique_ptr<Object> object, Napi::Value owner);

  // A partial sweep looks only at young records: those whose owners a minor collection may have freed.
  void sweep(bool full);

  // All that libtorch has allocated, and estimates for the objects and for the bookkeeping behind each
  // handle.
  int64_t heldBytes() const;

 private:
  struct Record {
    at::Tensor tensor;
    std::unique_ptr<Object> object;  // in place of a tensor
    napi_ref owner = nullptr;
    uint8_t sweepsSurvived = 0;
    bool listedAsYoung = false;
  };

  Record& record(int handle);
  int newHandle();
  void setOwner(int handle, Napi::Value owner);
  void clear(int handle);
  bool isOwnerless(int handle) const;
  int64_t dataBytes() const;

  napi_env env_;
  std::vector<Record> records_;
  std::vector<int> free_;
  std::vector<int> young_;
  // Records that a sweep found ownerless but left, because they hold little memory. Each `add` frees one.
  // That keeps malloc fast: freeing thousands at once overflows its per-thread cache, and costs more than a
  // small operator.
  std::vector<int> dropped_;
  int64_t objectBytes_ = 0;
  int64_t deviceBytes_ = 0;
  int64_t dataBytesAfterSweep_ = 0;
};

// By value, since adding a tensor may move the others.
at::Tensor toTensor(Napi::Value handle);

// An undefined tensor for null.
inline at::Tensor toOptionalTensor(Napi::Value handle) {
  return handle.IsNull() ? at::Tensor() : toTensor(handle);
}

// A new handle, or null for an undefined tensor.
Napi::Value fromTensor(Napi::Env env, at::Tensor tensor);

}  // namespace td
