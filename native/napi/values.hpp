#pragma once

#include <napi.h>

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

// Node-API checks each read, so a value of the wrong type is an error and never a crash.
namespace td {

inline int toInt(Napi::Value value) { return value.As<Napi::Number>().Int32Value(); }
inline int64_t toInt64(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }
inline bool toBool(Napi::Value value) { return value.As<Napi::Boolean>().Value(); }
inline std::string toString(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }

template <typename Convert>
auto toVector(Napi::Value value, Convert convert) {
  const auto array = value.As<Napi::Array>();
  std::vector<std::decay_t<decltype(convert(value))>> items;
  for (uint32_t i = 0, length = array.Length(); i < length; ++i) items.push_back(convert(array.Get(i)));
  return items;
}

template <typename Items, typename Convert>
Napi::Array toArray(Napi::Env env, const Items& items, Convert convert) {
  auto array = Napi::Array::New(env, items.size());
  uint32_t i = 0;
  for (const auto& item : items) array.Set(i++, convert(item));
  return array;
}

// The memory of a Uint8Array, borrowed.
inline std::span<std::byte> toBytes(Napi::Value value) {
  napi_typedarray_type type{};
  size_t length = 0;
  void* data = nullptr;
  const auto status = napi_get_typedarray_info(value.Env(), value, &type, &length, &data, nullptr, nullptr);
  if (status != napi_ok || type != napi_uint8_array) throw std::invalid_argument("Expected a Uint8Array.");
  return {static_cast<std::byte*>(data), length};
}

}  // namespace td
