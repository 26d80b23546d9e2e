// x.get() and x.set(), through the same libtorch code that implements Python's x[...].

#define AT_PER_OPERATOR_HEADERS  // or the header declares every operator
#include <ATen/TensorIndexing.h>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

using at::indexing::TensorIndex;

std::optional<c10::SymInt> toBound(Napi::Value value) {
  if (value.IsNull()) return {};
  return toInt64(value);
}

// NativeIndex, in lib/addon/tensor-api.ts.
TensorIndex toIndex(Napi::Value value) {
  switch (value.Type()) {
    case napi_null: return at::indexing::None;
    case napi_string: return at::indexing::Ellipsis;
    case napi_boolean: return toBool(value);
    case napi_number: return toInt64(value);
    default:
      const auto parts = value.As<Napi::Array>();
      if (parts.Length() == 1) return toTensor(parts[0u]);
      return at::indexing::Slice(toBound(parts[0u]), toBound(parts[1u]), toBound(parts[2u]));
  }
}

Napi::Value getItem(Arguments info) {
  const auto indices = toVector(info[1], toIndex);
  return fromTensor(info.Env(), toTensor(info[0]).index(indices));
}

void setItem(Arguments info) { toTensor(info[0]).index_put_(toVector(info[1], toIndex), toTensor(info[2])); }

}  // namespace

void exportIndexing(Napi::Object exports) {
  exportFunction<getItem>(exports, "getItem");
  exportFunction<setItem>(exports, "setItem");
}

}  // namespace td
