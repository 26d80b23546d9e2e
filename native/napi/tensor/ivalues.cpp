#include "napi/tensor/ivalues.hpp"

#include <ATen/core/Generator.h>
#include <ATen/core/jit_type.h>

#include <cmath>

#include "napi/handle_table.hpp"
#include "napi/opaque.hpp"
#include "napi/values.hpp"

namespace td {
namespace {

constexpr int64_t kMaxSafeInteger = (int64_t{1} << 53) - 1;

int64_t toInteger(Napi::Value value) {
  if (!value.IsBigInt()) return toInt64(value);
  bool lossless = false;
  const int64_t integer = value.As<Napi::BigInt>().Int64Value(&lossless);
  TORCH_CHECK_INDEX(lossless, "The bigint ", value.ToString().Utf8Value(), " does not fit in 64 bits.");
  return integer;
}

// JavaScript has one kind of number. A whole one counts as Python's int, so `indices.add(1)` stays integral.
c10::IValue toScalar(Napi::Value value) {
  const napi_valuetype type = value.Type();
  if (type == napi_boolean) return toBool(value);
  if (type == napi_bigint) return toInteger(value);
  const double number = value.As<Napi::Number>().DoubleValue();
  if (std::trunc(number) != number || std::abs(number) > kMaxSafeInteger) return number;
  return static_cast<int64_t>(number);
}

Napi::Value fromInteger(Napi::Env env, int64_t integer) {
  if (integer < -kMaxSafeInteger || integer > kMaxSafeInteger) return Napi::BigInt::New(env, integer);
  return Napi::Number::New(env, static_cast<double>(integer));
}

}  // namespace

c10::IValue toIValue(Napi::Value value, const c10::Type& type) {
  using Kind = c10::TypeKind;
  switch (type.kind()) {
    case Kind::IntType:
    case Kind::SymIntType: return toInteger(value);
    case Kind::FloatType: return value.As<Napi::Number>().DoubleValue();
    case Kind::BoolType: return toBool(value);
    case Kind::NumberType: return toScalar(value);
    case Kind::StringType: return toString(value);
    case Kind::DeviceObjType: return c10::Device(toString(value));
    case Kind::GeneratorType: return Opaque<at::Generator>::unwrap(value);
    case Kind::OptionalType:
      if (value.IsNull()) return {};
      return toIValue(value, *type.expectRef<c10::OptionalType>().getElementType());
    default:
      C10_THROW_ERROR(TypeError, "A value of type " + type.str() + " cannot be passed from JavaScript.");
  }
}

Napi::Value fromIValue(Napi::Env env, c10::IValue value) {
  const auto fromElement = [env](const c10::IValue& element) { return fromIValue(env, element); };
  if (value.isTensor()) return fromTensor(env, std::move(value).toTensor());
  if (value.isDouble()) return Napi::Number::New(env, value.toDouble());
  if (value.isInt()) return fromInteger(env, value.toInt());
  if (value.isUnsigned()) return Napi::BigInt::New(env, value.toUInt());
  if (value.isBool()) return Napi::Boolean::New(env, value.toBool());
  if (value.isNone()) return env.Null();
  if (value.isString()) return Napi::String::New(env, value.toStringRef());
  if (value.isDevice()) return Napi::String::New(env, value.toDevice().str());
  if (value.isList()) return toArray(env, value.toListRef(), fromElement);
  if (value.isTuple()) return toArray(env, value.toTupleRef().elements(), fromElement);
  C10_THROW_ERROR(TypeError, "A value of type " + value.tagKind() + " has no JavaScript form.");
}

}  // namespace td
