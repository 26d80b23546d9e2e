#pragma once

#include "napi/handle_table.hpp"

namespace td {

// A C++ value other than a tensor that a JavaScript object owns: `Opaque` in lib/addon/tensor-api.ts. It has
// no Node-API finalizer, and is freed by the HandleTable's sweeps as tensors are.
template <typename T>
class Opaque {
 public:
  // `bytes` estimates what the value holds apart from tensors. It decides how soon dropped values are
  // collected.
  static Napi::Value wrap(Napi::Env env, T value, int64_t bytes = 4 << 10) {
    auto holder = std::make_unique<Holder>(std::move(value), bytes);
    auto external = Napi::External<T>::New(env, &holder->value);
    external.TypeTag(&tag);
    HandleTable::of(env).addObject(std::move(holder), external);
    return external;
  }

  static T& unwrap(Napi::Value value) {
    if (!value.IsExternal() || !value.As<Napi::External<T>>().CheckTypeTag(&tag)) {
      throw std::invalid_argument("Expected a native object of another kind.");
    }
    return *value.As<Napi::External<T>>().Data();
  }

 private:
  struct Holder final : HandleTable::Object {
    Holder(T held, int64_t size) : Object(size), value(std::move(held)) {}
    T value;
  };

  // Each T has its own `anchor`, whose address makes the tag unique to it.
  static inline const char anchor = 0;
  static inline const napi_type_tag tag{0x746f7263682d6474, reinterpret_cast<uintptr_t>(&anchor)};
};

}  // namespace td
