#pragma once

#include <ATen/core/Tensor.h>
#include <napi.h>

#include <vector>

namespace td {

// The tensors that one JavaScript thread holds, by integer handle.
//
// Node-API runs finalizers only when the event loop turns, which a training loop may never let it do. Weak
// references are cleared at once, so each handle has one to its owner and `sweep` frees the ownerless.
// lib/torch/memory.ts decides when.
class HandleTable {
 public:
  static HandleTable& of(Napi::Env env);

  explicit HandleTable(napi_env env) : env_(env) {}
  ~HandleTable();

  int add(at::Tensor tensor);
  const at::Tensor& get(int handle) { return record(handle).tensor; }
  void replace(int handle, at::Tensor tensor) { record(handle).tensor = std::move(tensor); }
  void watch(int handle, Napi::Value owner);
  void release(int handle);

  // A partial sweep looks only at young handles: those whose owners a minor collection can reach.
  void sweep(bool full);

  // All that libtorch has allocated, and an estimate of the bookkeeping behind each handle.
  int64_t heldBytes() const;

 private:
  struct Record {
    at::Tensor tensor;
    napi_ref owner = nullptr;
    uint8_t sweepsSurvived = 0;
    bool listedAsYoung = false;
  };

  Record& record(int handle);
  bool isOwnerless(int handle) const;
  int64_t dataBytes() const;

  napi_env env_;
  std::vector<Record> records_;
  std::vector<int> free_;
  std::vector<int> young_;
  // Ownerless tensors that hold little between them. Each `add` frees one, which keeps malloc on its fast
  // path: freeing thousands at once overflows its per-thread cache, and costs more than a small operator.
  std::vector<int> dropped_;
  int64_t deviceBytes_ = 0;
  int64_t dataBytesAfterSweep_ = 0;
};

// By value, since adding a tensor may move the others.
at::Tensor toTensor(Napi::Value handle);

// A new handle, or null for an undefined tensor.
Napi::Value fromTensor(Napi::Env env, at::Tensor tensor);

}  // namespace td
