#pragma once

#include <napi.h>

#include <exception>
#include <type_traits>

namespace td {

using Arguments = const Napi::CallbackInfo&;

// The one place where a C++ exception becomes a JavaScript error.
Napi::Error toJsError(Napi::Env env, const std::exception_ptr& exception);

template <auto function>
Napi::Value guarded(Arguments info) {
  try {
    if constexpr (std::is_void_v<decltype(function(info))>) {
      function(info);
      return {};
    } else {
      return Napi::Value::From(info.Env(), function(info));
    }
  } catch (...) {
    throw toJsError(info.Env(), std::current_exception());
  }
}

template <auto function>
void exportFunction(Napi::Object exports, const char* name) {
  exports.Set(name, Napi::Function::New<guarded<function>>(exports.Env(), name));
}

void exportBackground(Napi::Object exports);
void exportTensors(Napi::Object exports);
void exportAutograd(Napi::Object exports);
void exportCallbacks(Napi::Object exports);
void exportGraphHooks(Napi::Object exports);
void exportIndexing(Napi::Object exports);
void exportScript(Napi::Object exports);
void exportOperators(Napi::Object exports);
void exportRuntime(Napi::Object exports);
void exportStores(Napi::Object exports);
void exportGroups(Napi::Object exports);
void exportCollectives(Napi::Object exports);
void exportDataParallel(Napi::Object exports);

}  // namespace td
