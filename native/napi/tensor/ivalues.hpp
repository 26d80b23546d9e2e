#pragma once

#include <ATen/core/ivalue.h>
#include <napi.h>

namespace td {

// A number, bigint, boolean, string or generator, as the type that a schema asks for.
c10::IValue toIValue(Napi::Value value, const c10::Type& type);

// Tensors come back as handles.
Napi::Value fromIValue(Napi::Env env, c10::IValue value);

}  // namespace td
