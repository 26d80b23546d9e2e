// TorchScript modules. Values cross in the form that lib/addon/tensor-api.ts calls ScriptValue.

#define AT_PER_OPERATOR_HEADERS  // spares some of the headers from declaring every operator
#include <torch/csrc/jit/serialization/import.h>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/opaque.hpp"
#include "napi/tensor/ivalues.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

using Module = Opaque<torch::jit::Module>;
using Kind = c10::TypeKind;

// An estimate of one module's compiled code. Its tensors are counted by the allocator.
constexpr int64_t kBytesPerModule = 128 << 10;

bool hasField(Napi::Value value, const char* name) {
  return value.IsObject() && value.As<Napi::Object>().HasOwnProperty(name);
}

Napi::Value field(Napi::Value value, const char* name) { return value.As<Napi::Object>().Get(name); }

bool isWhole(Napi::Value value) {
  if (!value.IsNumber()) return value.IsBigInt();
  return value.As<Napi::Number>().DoubleValue() == static_cast<double>(toInt64(value));
}

// Whether the outermost layer of `value` can be a `type`.
bool fits(Napi::Value value, const c10::Type& type) {
  switch (type.kind()) {
    case Kind::TensorType: return hasField(value, "tensor");
    case Kind::DictType: return hasField(value, "entries");
    case Kind::ListType: return value.IsArray();
    case Kind::TupleType:
      return value.IsArray() && value.As<Napi::Array>().Length() == type.containedTypeSize();
    case Kind::NoneType: return value.IsNull();
    case Kind::BoolType: return value.IsBoolean();
    case Kind::IntType: return isWhole(value);
    case Kind::FloatType: return value.IsNumber();
    case Kind::NumberType: return value.IsNumber() || value.IsBigInt();
    case Kind::StringType:
    case Kind::DeviceObjType: return value.IsString();
    default: return false;
  }
}

struct Mismatch {};

c10::IValue toScriptValue(Napi::Value value, const c10::Type& type) {
  const auto parts = type.containedTypes();
  if (type.isUnionType()) {
    for (const auto& choice : parts) {
      if (fits(value, *choice)) return toScriptValue(value, *choice);
    }
  }
  if (!fits(value, type)) throw Mismatch{};
  switch (type.kind()) {
    case Kind::NoneType: return {};
    case Kind::TensorType: return toTensor(field(value, "tensor"));
    case Kind::ListType: {
      c10::impl::GenericList list(parts[0]);
      for (const auto& item : toVector(value, std::identity()))
        list.push_back(toScriptValue(item, *parts[0]));
      return list;
    }
    case Kind::TupleType: {
      auto items =
          toVector(value, [&, i = 0](Napi::Value item) mutable { return toScriptValue(item, *parts[i++]); });
      return c10::ivalue::Tuple::create(std::move(items));
    }
    case Kind::DictType: {
      c10::impl::GenericDict dict(parts[0], parts[1]);
      for (const auto& entry : toVector(field(value, "entries"), std::identity())) {
        dict.insert(toScriptValue(field(entry, "0"), *parts[0]), toScriptValue(field(entry, "1"), *parts[1]));
      }
      return dict;
    }
    default: return toIValue(value, type);
  }
}

Napi::Value fromScriptValue(Napi::Env env, const c10::IValue& value) {
  const auto convert = [env](const c10::IValue& item) { return fromScriptValue(env, item); };
  if (value.isList()) return toArray(env, value.toListRef(), convert);
  if (!value.isTensor() && !value.isTuple() && !value.isGenericDict()) return fromIValue(env, value);

  auto tagged = Napi::Object::New(env);
  if (value.isTensor()) {
    tagged.Set("tensor", fromTensor(env, value.toTensor()));
  } else if (value.isTuple()) {
    const auto& tuple = value.toTupleRef();
    tagged.Set("items", toArray(env, tuple.elements(), convert));
    tagged.Set("names", toArray(env, tuple.type()->names().value_or(std::vector<std::string_view>()),
                                [](std::string_view name) { return std::string(name); }));
  } else {
    const auto dict = value.toGenericDict();
    tagged.Set("keyType", dict.keyType()->str());
    tagged.Set("entries", toArray(env, dict, [&](const auto& entry) {
                 return toArray(env, std::array{entry.key(), entry.value()}, convert);
               }));
  }
  return tagged;
}

Napi::Value describeMethod(Napi::Env env, const torch::jit::Method& method) {
  const auto parameters = c10::ArrayRef(method.function().getSchema().arguments()).slice(1);
  auto description = Napi::Object::New(env);
  description.Set("name", method.name());
  description.Set("parameters",
                  toArray(env, parameters, [](const auto& parameter) { return parameter.name(); }));
  return description;
}

Napi::Value describeModule(Napi::Env env, const torch::jit::Module& module) {
  const auto type = module.type();
  auto members = Napi::Array::New(env);
  for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
    const c10::IValue& value = module._ivalue()->getSlot(slot);
    auto member = Napi::Object::New(env);
    member.Set("name", type->getAttributeName(slot));
    if (value.isModule()) {
      member.Set("module", describeModule(env, value.toModule()));
    } else if (value.isTensor() && (type->is_parameter(slot) || type->is_buffer(slot))) {
      member.Set(type->is_parameter(slot) ? "parameter" : "buffer", fromTensor(env, value.toTensor()));
      member.Set("identity", std::to_string(reinterpret_cast<uintptr_t>(value.unsafeToTensorImpl())));
    } else {
      continue;
    }
    members.Set(members.Length(), member);
  }
  auto description = Napi::Object::New(env);
  description.Set("native", Module::wrap(env, module, kBytesPerModule));
  description.Set("training", module.is_training());
  description.Set("members", members);
  description.Set("methods", toArray(env, module.get_methods(),
                                     [&](const auto& method) { return describeMethod(env, method); }));
  return description;
}

Napi::Value loadScriptModule(Arguments info) {
  std::optional<c10::Device> device;
  if (!info[1].IsNull()) device.emplace(toString(info[1]));
  return describeModule(info.Env(), torch::jit::load(toString(info[0]), device));
}

// (module, copies of its submodules in their order). The code is shared. So are the parameters and buffers,
// until JavaScript sets their copies. Other attributes, such as a list that the module appends to, are copied
// here.
Napi::Value copyScriptModule(Arguments info) {
  const torch::jit::Module copy = Module::unwrap(info[0]).copy();
  const auto children = toVector(info[1], Module::unwrap);
  const auto type = copy.type();
  const auto object = copy._ivalue();
  for (size_t slot = 0, child = 0; slot < type->numAttributes(); ++slot) {
    const c10::IValue value = object->getSlot(slot);
    if (value.isModule()) {
      object->setSlot(slot, children.at(child++)._ivalue());
    } else if (!type->is_parameter(slot) && !type->is_buffer(slot)) {
      object->setSlot(slot, value.deepcopy());
    }
  }
  return Module::wrap(info.Env(), copy, kBytesPerModule);
}

void setScriptTraining(Arguments info) {
  auto& module = Module::unwrap(info[0]);
  if (module.hasattr("training")) module.setattr("training", toBool(info[1]));  // a frozen module has none
}

void setScriptTensor(Arguments info) {
  Module::unwrap(info[0]).setattr(toString(info[1]), toTensor(info[2]));
}

// TorchScript code may assign a new tensor to a buffer. This points JavaScript's handle at the new one.
void followScriptTensor(Arguments info) {
  const c10::IValue current = Module::unwrap(info[0]).attr(toString(info[1]));
  if (current.isTensor()) HandleTable::of(info.Env()).replace(toInt(info[2]), current.toTensor());
}

Napi::Value callScriptMethod(Arguments info) {
  const auto method = Module::unwrap(info[0]).get_method(toString(info[1]));
  const auto& parameters = method.function().getSchema().arguments();
  std::vector<c10::IValue> stack;
  for (uint32_t i = 1; i < parameters.size(); ++i) {
    const auto& parameter = parameters[i];
    const Napi::Value given = info[2].As<Napi::Array>().Get(i - 1);
    try {
      const bool useDefault = given.IsUndefined() && parameter.default_value();
      stack.push_back(useDefault ? *parameter.default_value() : toScriptValue(given, *parameter.type()));
    } catch (const Mismatch&) {
      auto mismatch = Napi::Object::New(info.Env());
      mismatch.Set("mismatch", i - 1);
      mismatch.Set("expected", parameter.type()->annotation_str());
      return mismatch;
    }
  }
  return fromScriptValue(info.Env(), method(std::move(stack)));
}

}  // namespace

void exportScript(Napi::Object exports) {
  exportFunction<loadScriptModule>(exports, "loadScriptModule");
  exportFunction<copyScriptModule>(exports, "copyScriptModule");
  exportFunction<setScriptTraining>(exports, "setScriptTraining");
  exportFunction<setScriptTensor>(exports, "setScriptTensor");
  exportFunction<followScriptTensor>(exports, "followScriptTensor");
  exportFunction<callScriptMethod>(exports, "callScriptMethod");
}

}  // namespace td
