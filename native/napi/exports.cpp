#include "napi/exports.hpp"

#include <c10/util/Exception.h>

#include "napi/tensor/workers.hpp"
#include "support/errors.hpp"
#include "tensor/allocator.hpp"

namespace td {
namespace {

Napi::Error withCode(Napi::Error error, const char* code) {
  error.Set("code", code);
  return error;
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  installAllocator();
  exportBackground(exports);
  exportTensors(exports);
  exportAutograd(exports);
  exportCallbacks(exports);
  exportGraphHooks(exports);
  exportIndexing(exports);
  exportScript(exports);
  exportOperators(exports);
  exportRuntime(exports);
  exportWorkers(exports);
  exportStores(exports);
  exportGroups(exports);
  exportCollectives(exports);
  exportDataParallel(exports);
  return exports;
}

}  // namespace

Napi::Error toJsError(Napi::Env env, const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Napi::Error& error) {
    return error;
  } catch (const CodedError& error) {
    return withCode(Napi::Error::New(env, error.what()), error.code());
  } catch (const c10::TypeError& error) {
    return Napi::TypeError::New(env, error.what_without_backtrace());
  } catch (const c10::IndexError& error) {
    return Napi::RangeError::New(env, error.what_without_backtrace());
  } catch (const c10::OutOfMemoryError& error) {
    return withCode(Napi::Error::New(env, error.what_without_backtrace()), "ERR_OUT_OF_MEMORY");
  } catch (const c10::Error& error) {
    return withCode(Napi::Error::New(env, error.what_without_backtrace()), "ERR_TORCH");
  } catch (const std::invalid_argument& error) {
    return Napi::TypeError::New(env, error.what());
  } catch (const std::exception& error) {
    return withCode(Napi::Error::New(env, error.what()), "ERR_TORCH");
  } catch (...) {
    return withCode(Napi::Error::New(env, "libtorch threw an exception of an unknown type."), "ERR_TORCH");
  }
}

NODE_API_MODULE(torch_distributor, initialize)

}  // namespace td
