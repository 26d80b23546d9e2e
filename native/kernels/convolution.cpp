// 3 x 3 convolutions with large weights and small images, as in the last stages of a ResNet.
//
// oneDNN rearranges the weights at each call, and their gradient too, which there takes longer than the
// arithmetic. As a matrix product, the weights are read where they are:
//
//   output [out channels, pixels] = weight [out channels, taps] * patches [taps, pixels]
//
// A tap is an input channel and a place in the kernel. The pixels are those of the whole batch's output, with
// the batch innermost, so that `patches` is made by copying runs of adjacent numbers.

#include <ATen/EmptyTensor.h>
#include <ATen/ops/convolution_backward_native.h>
#include <ATen/ops/convolution_native.h>

#include <algorithm>

#include "kernels/overrides.hpp"

namespace td {
namespace {

using at::IntArrayRef;
using at::Tensor;

Tensor emptyFloats(IntArrayRef shape) { return at::detail::empty_cpu(shape, at::kFloat); }

Tensor batchLast(const Tensor& images) { return images.permute({1, 2, 3, 0}).contiguous(); }

Tensor batchFirst(const Tensor& images) {
  return images.permute({3, 0, 1, 2}).clone(at::MemoryFormat::Contiguous);
}

class Convolution {
 public:
  static std::optional<Convolution> ifOurs(const Tensor& input, const Tensor& weight, IntArrayRef stride,
                                           IntArrayRef padding, IntArrayRef dilation, bool transposed,
                                           IntArrayRef outputPadding, int64_t groups) {
    const auto isPair = [](IntArrayRef values, int64_t least, int64_t most) {
      return (values.size() == 1 || values.size() == 2) &&
             std::ranges::all_of(values, [&](int64_t value) { return value >= least && value <= most; });
    };
    const bool isUsual = !transposed && groups == 1 && isPair(stride, 1, 2) && isPair(padding, 0, 1) &&
                         isPair(dilation, 1, 1) && isPair(outputPadding, 0, 0);
    if (!isUsual || !isPlainFloat(input) || !isPlainFloat(weight) || input.dim() != 4 || weight.dim() != 4)
      return {};
    const bool fits = weight.sizes().slice(1).equals({input.size(1), 3, 3}) && input.numel() > 0 &&
                      input.size(2) + 2 * padding.front() >= 3 && input.size(3) + 2 * padding.back() >= 3;
    // With channels last, the results would have to be so too.
    const bool channelsFirst =
        weight.is_contiguous() && input.suggest_memory_format() == at::MemoryFormat::Contiguous;
    if (!fits || !channelsFirst || !overridesApply()) return {};
    const Convolution convolution(input, weight, stride, padding);
    if (!convolution.isFaster()) return {};
    return convolution;
  }

  std::array<int64_t, 4> outputShape() const { return {batch_, weight_.size(0), height_, width_}; }

  Tensor forward(const Tensor& bias) const {
    const Tensor output = bias.defined() ? bias.unsqueeze(1).addmm(weight_.flatten(1), patches())
                                         : weight_.flatten(1).mm(patches());
    return batchFirst(output.view({-1, height_, width_, batch_}));
  }

  // These take the output's gradient as [out channels, pixels].
  Tensor inputGradient(const Tensor& gradient) const {
    const Tensor patches = weight_.flatten(1).t().mm(gradient);
    const Tensor images = emptyFloats({input_.size(1), input_.size(2), input_.size(3), batch_}).zero_();
    const float* from = patches.const_data_ptr<float>();
    float* to = images.mutable_data_ptr<float>();
    forEachRun([&](int64_t inPatches, int64_t inImages, int64_t length) {
      for (int64_t i = 0; i < length; ++i) to[inImages + i] += from[inPatches + i];
    });
    return batchFirst(images);
  }

  Tensor weightGradient(const Tensor& gradient) const {
    return gradient.mm(patches().t()).view(weight_.sizes());
  }

 private:
  Convolution(const Tensor& input, const Tensor& weight, IntArrayRef stride, IntArrayRef padding)
      : input_(input),
        weight_(weight),
        stride_(stride),
        padding_(padding),
        batch_(input.size(0)),
        height_((input.size(2) + 2 * padding.front() - 3) / stride.front() + 1),
        width_((input.size(3) + 2 * padding.back() - 3) / stride.back() + 1) {}

  int64_t pixels() const { return batch_ * height_ * width_; }
  int64_t taps() const { return 9 * weight_.size(1); }

  // The limits come from `npm run bench -- layers`.
  bool isFaster() const {
    const int64_t inputs = weight_.size(1), outputs = weight_.size(0);
    const int64_t mostPixels = height_ * width_ <= 4 && inputs >= 256 ? 512 : 128;
    return batch_ % 8 == 0 && inputs >= 64 && outputs >= inputs && pixels() >= 32 && pixels() <= mostPixels;
  }

  Tensor patches() const {
    const Tensor images = batchLast(input_);
    const Tensor patches = emptyFloats({taps(), pixels()}).zero_();
    const float* from = images.const_data_ptr<float>();
    float* to = patches.mutable_data_ptr<float>();
    forEachRun([&](int64_t inPatches, int64_t inImages, int64_t length) {
      std::copy_n(from + inImages, length, to + inPatches);
    });
    return patches;
  }

  // Visits the numbers that `patches` and the batch-last images have in common: all but the padding. Each
  // channel is one thread's.
  template <typename Visit>
  void forEachRun(Visit visit) const {
    const int64_t rows = input_.size(2), columns = input_.size(3);
    const auto visitTap = [&](int64_t tap) {
      for (int64_t y = 0; y < height_; ++y) {
        const int64_t row = y * stride_.front() + tap % 9 / 3 - padding_.front();
        if (row < 0 || row >= rows) continue;
        for (int64_t x = 0; x < width_; ++x) {
          const int64_t column = x * stride_.back() + tap % 3 - padding_.back();
          if (column < 0 || column >= columns) continue;
          visit(((tap * height_ + y) * width_ + x) * batch_,
                ((tap / 9 * rows + row) * columns + column) * batch_, batch_);
        }
      }
    };
    parallelFor(input_.size(1), 1, [&](int64_t begin, int64_t end) {
      for (int64_t tap = 9 * begin; tap < 9 * end; ++tap) visitTap(tap);
    });
  }

  const Tensor& input_;
  const Tensor& weight_;
  const IntArrayRef stride_, padding_;
  const int64_t batch_, height_, width_;  // of the output
};

Tensor convolve(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& maybeBias,
                IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool transposed,
                IntArrayRef outputPadding, int64_t groups) {
  const auto ours =
      Convolution::ifOurs(input, weight, stride, padding, dilation, transposed, outputPadding, groups);
  const Tensor bias = maybeBias.value_or(Tensor());
  if (ours && (!bias.defined() || (isPlainFloat(bias) && bias.sizes().equals({weight.size(0)})))) {
    const c10::impl::ExcludeDispatchKeyGuard inFloat32(c10::DispatchKey::AutocastCPU);
    return ours->forward(bias);
  }
  return at::native::convolution(input, weight, maybeBias, stride, padding, dilation, transposed,
                                 outputPadding, groups);
}

std::tuple<Tensor, Tensor, Tensor> convolveBackward(const Tensor& outputGradient, const Tensor& input,
                                                    const Tensor& weight, at::OptionalIntArrayRef biasShape,
                                                    IntArrayRef stride, IntArrayRef padding,
                                                    IntArrayRef dilation, bool transposed,
                                                    IntArrayRef outputPadding, int64_t groups,
                                                    std::array<bool, 3> wanted) {
  const auto ours =
      Convolution::ifOurs(input, weight, stride, padding, dilation, transposed, outputPadding, groups);
  if (!ours || !isPlainFloat(outputGradient) || !outputGradient.sizes().equals(ours->outputShape())) {
    return at::native::convolution_backward(outputGradient, input, weight, biasShape, stride, padding,
                                            dilation, transposed, outputPadding, groups, wanted);
  }
  const c10::impl::ExcludeDispatchKeyGuard inFloat32(c10::DispatchKey::AutocastCPU);
  const Tensor gradient = batchLast(outputGradient).flatten(1);
  return {wanted[0] ? ours->inputGradient(gradient) : Tensor(),
          wanted[1] ? ours->weightGradient(gradient) : Tensor(), wanted[2] ? gradient.sum(1) : Tensor()};
}

}  // namespace

void overrideConvolutions(torch::Library& library) {
  library.impl("convolution", TORCH_FN(convolve));
  library.impl("convolution_backward", TORCH_FN(convolveBackward));
}

}  // namespace td
