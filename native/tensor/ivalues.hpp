#pragma once

#include <ATen/core/ivalue.h>
#include <napi.h>

namespace td {

// Tensors cross as handles, so a number means a tensor or a number by the type that the schema asks for.
c10::IValue toIValue(Napi::Value value, const c10::Type& type);

Napi::Value fromIValue(Napi::Env env, c10::IValue value);

}  // namespace td
