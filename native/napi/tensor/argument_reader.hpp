#pragma once

#include <ATen/ScalarOps.h>
#include <ATen/core/jit_type.h>

#include "napi/exports.hpp"
#include "napi/handle_table.hpp"
#include "napi/tensor/ivalues.hpp"

namespace td {

// Reads an operator's arguments from the doubles that lib/torch/dispatch/argument-buffer.ts wrote, each a tag
// and a value.
class ArgumentReader {
 public:
  ArgumentReader(Arguments info, HandleTable& tensors)
      : info_(info), tensors_(tensors), next_(static_cast<const double*>(info.Data())) {}

  size_t overloadId() { return static_cast<size_t>(*next_++); }

  c10::IValue argument(const c10::Argument& parameter) {
    const auto tag = static_cast<Tag>(next_[0]);
    // As in Python, a dtype of null is the operator's own: randint's is int64.
    const bool isDefault = tag == Tag::Default || (tag == Tag::None && parameter.name() == "dtype");
    if (!isDefault) return value(*parameter.type());
    next_ += 2;
    return parameter.default_value().value_or(c10::IValue());
  }

  bool sawRequiresGrad() const { return sawRequiresGrad_; }

 private:
  enum class Tag { Default, None, Tensor, Int, Double, Bool, List, Operand, Extra };

  c10::IValue value(const c10::Type& type) {
    const auto tag = static_cast<Tag>(*next_++);
    const double number = *next_++;
    switch (tag) {
      case Tag::Tensor: return tensor(static_cast<int>(number));
      case Tag::Int: return static_cast<int64_t>(number);
      case Tag::Double: return number;
      case Tag::Bool: return number != 0;
      case Tag::List: return list(type, static_cast<size_t>(number));
      case Tag::Operand: return at::native::wrapped_scalar_tensor(value(*c10::NumberType::get()).toScalar());
      case Tag::Extra: return toIValue(info_[0].As<Napi::Array>().Get(static_cast<uint32_t>(number)), type);
      default: return {};
    }
  }

  const at::Tensor& tensor(int handle) {
    const at::Tensor& found = tensors_.get(handle);
    sawRequiresGrad_ = sawRequiresGrad_ || found.requires_grad();
    return found;
  }

  c10::IValue list(const c10::Type& type, size_t length) {
    if (const auto* optional = type.castRaw<c10::OptionalType>())
      return list(*optional->getElementType(), length);
    const auto& itemType = type.expectRef<c10::ListType>().getElementType();
    c10::impl::GenericList items(itemType);
    items.reserve(length);
    for (size_t i = 0; i < length; ++i) items.push_back(value(*itemType));
    return items;
  }

  Arguments info_;
  HandleTable& tensors_;
  const double* next_;
  bool sawRequiresGrad_ = false;
};

}  // namespace td
