// Every ATen operator through one boxed call into libtorch's dispatcher, autograd included.

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>

#include "napi/exports.hpp"
#include "napi/tensor/argument_reader.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

// JavaScript names an overload by its index here.
struct Catalog {
  std::vector<c10::OperatorHandle> overloads;
  std::map<std::string, std::vector<int>> idsByName;

  Catalog() {
    constexpr std::string_view kNamespace = "aten::";
    auto& dispatcher = c10::Dispatcher::singleton();
    for (const auto& name : dispatcher.getAllOpNames()) {
      const auto overload = dispatcher.findSchema(name);
      if (!overload || !name.name.starts_with(kNamespace)) continue;
      idsByName[name.name.substr(kNamespace.size())].push_back(static_cast<int>(overloads.size()));
      overloads.push_back(*overload);
    }
  }
};

const Catalog& catalog() {
  static const Catalog& instance = *new Catalog;
  return instance;
}

bool isWritten(const c10::Argument& argument) {
  return argument.alias_info() && argument.alias_info()->isWrite();
}

// The index of the argument that an in-place operator hands back as this result, or -1.
int argumentReturned(const c10::FunctionSchema& schema, const c10::Argument& result) {
  if (!isWritten(result)) return -1;
  const auto& arguments = schema.arguments();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto* alias = arguments[i].alias_info();
    if (alias && alias->beforeSets() == result.alias_info()->beforeSets()) return static_cast<int>(i);
  }
  return -1;
}

Napi::Object describeValue(Napi::Env env, const c10::Argument& value) {
  auto description = Napi::Object::New(env);
  description.Set("name", value.name());
  description.Set("type", value.real_type()->str());
  return description;
}

Napi::Object describeOverload(Napi::Env env, int id) {
  const auto& schema = catalog().overloads[id].schema();
  auto description = Napi::Object::New(env);
  description.Set("id", id);
  description.Set("overload", schema.overload_name());
  description.Set("text", c10::toString(schema));
  description.Set("parameters", toArray(env, schema.arguments(), [&](const c10::Argument& argument) {
                    auto parameter = describeValue(env, argument);
                    parameter.Set("length", argument.N().value_or(0));
                    parameter.Set("hasDefault", argument.default_value().has_value());
                    parameter.Set("keywordOnly", argument.kwarg_only());
                    parameter.Set("written", isWritten(argument));
                    return parameter;
                  }));
  description.Set("results", toArray(env, schema.returns(), [&](const c10::Argument& returned) {
                    auto result = describeValue(env, returned);
                    result.Set("parameter", argumentReturned(schema, returned));
                    return result;
                  }));
  return description;
}

Napi::Value operatorNames(Arguments info) {
  return toArray(info.Env(), catalog().idsByName, [](const auto& entry) { return entry.first; });
}

Napi::Value operatorSchemas(Arguments info) {
  const auto found = catalog().idsByName.find(toString(info[0]));
  if (found == catalog().idsByName.end()) return Napi::Array::New(info.Env());
  return toArray(info.Env(), found->second, [&](int id) { return describeOverload(info.Env(), id); });
}

Napi::Value callOperator(Arguments info) {
  ArgumentReader reader(info, HandleTable::of(info.Env()));
  const auto& overload = catalog().overloads.at(reader.overloadId());
  const auto& schema = overload.schema();

  thread_local std::vector<c10::IValue> spare;  // saves an allocation a call
  auto stack = std::move(spare);
  for (const auto& parameter : schema.arguments()) stack.push_back(reader.argument(parameter));
  {
    // If no input requires a gradient, the Autograd dispatch key would only redispatch, so it is skipped.
    // Views and version counters are still tracked, by the ADInplaceOrView key.
    const c10::impl::ExcludeDispatchKeyGuard skipped(
        reader.sawRequiresGrad() ? c10::DispatchKeySet() : c10::autograd_dispatch_keyset);
    overload.callBoxed(stack);
  }

  auto next = [&, i = size_t{0}](const c10::Argument& result) mutable {
    auto& value = stack[i++];
    return isWritten(result) ? info.Env().Undefined() : fromIValue(info.Env(), std::move(value));
  };
  const auto& results = schema.returns();
  const Napi::Value returned = results.size() == 1 ? next(results[0]) : toArray(info.Env(), results, next);
  stack.clear();
  spare = std::move(stack);
  return returned;
}

Napi::Value operatorCaller(Arguments info) {
  void* words = info[0].As<Napi::ArrayBuffer>().Data();
  auto caller = Napi::Function::New<guarded<callOperator>>(info.Env(), "callOperator", words);
  caller.Set("buffer", info[0]);  // keeps `words` alive
  return caller;
}

}  // namespace

void exportOperators(Napi::Object exports) {
  exportFunction<operatorNames>(exports, "operatorNames");
  exportFunction<operatorSchemas>(exports, "operatorSchemas");
  exportFunction<operatorCaller>(exports, "operatorCaller");
}

}  // namespace td
