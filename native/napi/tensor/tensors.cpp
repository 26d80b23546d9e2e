// What a tensor can do that is not an operator: its bytes, its description and its lifetime.

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/values.hpp"
#include "tensor/allocator.hpp"

namespace td {
namespace {

void checkByteCount(const at::Tensor& tensor, size_t bytes) {
  TORCH_CHECK_TYPE(tensor.nbytes() == bytes, "A tensor of shape ", tensor.sizes(), " and type ",
                   tensor.scalar_type(), " has ", tensor.nbytes(), " bytes, not ", bytes, ".");
}

Napi::Value tensorFromBytes(Arguments info) {
  const auto dtype = toInt(info[1]);
  TORCH_CHECK_TYPE(dtype >= 0 && dtype < static_cast<int>(at::ScalarType::Undefined), "Unknown dtype.");
  at::Tensor tensor = at::empty(toVector(info[2], toInt64), static_cast<at::ScalarType>(dtype));
  const auto bytes = toBytes(info[0]);
  checkByteCount(tensor, bytes.size());
  if (!bytes.empty()) std::memcpy(tensor.data_ptr(), bytes.data(), bytes.size());
  return fromTensor(info.Env(), std::move(tensor));
}

void copyTensorBytes(Arguments info) {
  const at::Tensor tensor = toTensor(info[0]);
  const auto bytes = toBytes(info[1]);
  checkByteCount(tensor, bytes.size());
  if (!bytes.empty()) at::from_blob(bytes.data(), tensor.sizes(), tensor.dtype()).copy_(tensor.detach());
}

void writeTensorBytes(Arguments info) {
  const at::Tensor tensor = toTensor(info[0]);
  const auto offset = static_cast<size_t>(toInt64(info[1]));
  const auto bytes = toBytes(info[2]);
  TORCH_CHECK(tensor.is_cpu() && tensor.is_contiguous(),
              "Bytes go only into a contiguous tensor on the CPU.");
  TORCH_CHECK_INDEX(offset <= tensor.nbytes() && bytes.size() <= tensor.nbytes() - offset,
                    "The bytes run past the end of the tensor.");
  if (!bytes.empty())
    std::memcpy(static_cast<std::byte*>(tensor.data_ptr()) + offset, bytes.data(), bytes.size());
}

// (descriptor, position, bytes, shared). The caller has checked the range against the file's size. ATen's
// from_file would reserve memory for a private mapping, and so refuse a file that is larger than the
// machine's.
Napi::Value mapFile(Arguments info) {
  const int64_t position = toInt64(info[1]), bytes = toInt64(info[2]);
  TORCH_CHECK(position >= 0 && bytes > 0, "Only a range that holds bytes can be mapped.");
  const int64_t skipped = position % sysconf(_SC_PAGESIZE);
  const size_t length = static_cast<size_t>(skipped) + static_cast<size_t>(bytes);
  const int flags = toBool(info[3]) ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, toInt(info[0]), position - skipped);
  TORCH_CHECK(start != MAP_FAILED, "The file could not be mapped into memory: ", std::strerror(errno), ".");
  const auto unmap = [start, length](void*) { munmap(start, length); };
  return fromTensor(info.Env(), at::from_blob(static_cast<std::byte*>(start) + skipped, {bytes}, unmap,
                                              at::TensorOptions(at::kByte)));
}

int64_t storageIdOf(Arguments info) {
  const at::Tensor tensor = toTensor(info[0]);
  if (!tensor.has_storage()) return -1 - toInt(info[0]);
  return reinterpret_cast<intptr_t>(tensor.storage().unsafeGetStorageImpl());
}

Napi::Value shapeOf(Arguments info) {
  return toArray(info.Env(), toTensor(info[0]).sizes(), [](int64_t size) { return size; });
}

int dtypeOf(Arguments info) { return static_cast<int>(toTensor(info[0]).scalar_type()); }
std::string deviceOf(Arguments info) { return toTensor(info[0]).device().str(); }

int64_t watchTensor(Arguments info) {
  auto& table = HandleTable::of(info.Env());
  table.watch(toInt(info[0]), info[1]);
  return table.heldBytes();
}

Napi::Value copyHandle(Arguments info) { return fromTensor(info.Env(), toTensor(info[0])); }

void repointHandle(Arguments info) { HandleTable::of(info.Env()).replace(toInt(info[0]), toTensor(info[1])); }

void releaseTensor(Arguments info) { HandleTable::of(info.Env()).release(toInt(info[0])); }

int64_t heldBytes(Arguments info) { return HandleTable::of(info.Env()).heldBytes(); }

int64_t sweep(Arguments info) {
  auto& table = HandleTable::of(info.Env());
  table.sweep(toBool(info[0]));
  return table.heldBytes();
}

void trimMemory(Arguments) { returnFreeMemory(); }

}  // namespace

void exportTensors(Napi::Object exports) {
  exportFunction<tensorFromBytes>(exports, "tensorFromBytes");
  exportFunction<copyTensorBytes>(exports, "copyTensorBytes");
  exportFunction<writeTensorBytes>(exports, "writeTensorBytes");
  exportFunction<mapFile>(exports, "mapFile");
  exportFunction<storageIdOf>(exports, "storageIdOf");
  exportFunction<shapeOf>(exports, "shapeOf");
  exportFunction<dtypeOf>(exports, "dtypeOf");
  exportFunction<deviceOf>(exports, "deviceOf");
  exportFunction<watchTensor>(exports, "watchTensor");
  exportFunction<copyHandle>(exports, "copyHandle");
  exportFunction<repointHandle>(exports, "repointHandle");
  exportFunction<releaseTensor>(exports, "releaseTensor");
  exportFunction<heldBytes>(exports, "heldBytes");
  exportFunction<sweep>(exports, "sweep");
  exportFunction<trimMemory>(exports, "trimMemory");
}

}  // namespace td
