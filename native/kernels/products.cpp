// mm, addmm, bmm and baddbmm. Every other float32 product of the dispatcher, and its gradient, ends in these.

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/baddbmm_cpu_dispatch.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>

#include "kernels/gemm.hpp"
#include "kernels/overrides.hpp"
#include "kernels/processor.hpp"

namespace td {
namespace {

using at::Scalar;
using at::Tensor;

// In multiply-adds. Less than this is done before a second thread would have started.
constexpr double kWorkPerThread = 1 << 17;

bool isReal(const Scalar& scalar) { return scalar.isFloatingPoint() || scalar.isIntegral(false); }

bool sharesMemory(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.storage().data());
  };
  return start(a) < start(b) + b.storage().nbytes() && start(b) < start(a) + a.storage().nbytes();
}

Tensor withUnitStride(const Tensor& tensor) {
  return tensor.stride(-1) == 1 || tensor.stride(-2) == 1 ? tensor : tensor.contiguous();
}

// The stride of a dimension, counted from the last, as broadcasting would make it.
int64_t broadcastStride(const Tensor& tensor, int64_t dim) {
  return tensor.dim() >= -dim && tensor.size(dim) > 1 ? tensor.stride(dim) : 0;
}

Matrix matrixOf(const Tensor& tensor) {
  return {tensor.const_data_ptr<float>(), tensor.stride(-2), tensor.stride(-1)};
}

// The arguments of any of the four operators.
struct Product {
  int64_t dims;
  const Tensor& left;
  const Tensor& right;
  const Tensor* addend = nullptr;
  Scalar beta = 0;
  Scalar alpha = 1;

  at::DimVector shape() const {
    at::DimVector sizes(left.sizes());
    sizes.back() = right.size(-1);
    return sizes;
  }

  bool isOurs() const {
    if (left.dim() != dims || right.dim() != dims || left.size(-1) != right.size(-2)) return false;
    if (dims == 3 && (left.size(0) != right.size(0) || left.size(0) == 0)) return false;
    if (!measuredProcessor()->gemmIsFaster(left.size(-2), right.size(-1), left.size(-1))) return false;
    if (!isPlainFloat(left) || !isPlainFloat(right) || !overridesApply()) return false;
    return !addend || (isPlainFloat(*addend) && at::is_expandable_to(addend->sizes(), shape()) &&
                       isReal(beta) && isReal(alpha) && alpha.toFloat() != 0);
  }

  bool isOursInto(const Tensor& out) const {
    return isOurs() && isPlainFloat(out) && out.sizes().equals(shape()) && out.is_contiguous() &&
           !sharesMemory(out, left) && !sharesMemory(out, right) &&
           (!addend || addend->is_same(out) || !sharesMemory(out, *addend));
  }

  Tensor compute() const {
    Tensor out = at::detail::empty_cpu(shape(), at::kFloat);
    computeInto(out);
    return out;
  }

  Tensor& computeInto(Tensor& out) const {
    const Tensor a = withUnitStride(left);
    const Tensor b = withUnitStride(right);
    float* const result = out.mutable_data_ptr<float>();
    const int64_t m = a.size(-2), n = b.size(-1), k = a.size(-1);
    Gemm first{m, n, k, matrixOf(a), matrixOf(b), result, n, alpha.toFloat(), beta.toFloat()};

    int64_t addendStep = 0;
    if (first.beta != 0) {
      const Tensor& rows = broadcastStride(*addend, -1) == 1 ? *addend : out.copy_(*addend);
      first.addend = rows.const_data_ptr<float>();
      first.addendStride = broadcastStride(rows, -2);
      addendStep = broadcastStride(rows, -3);
    }

    // Threads take whole matrices if those go round evenly, and otherwise a part of each.
    const int64_t batch = dims == 3 ? a.size(0) : 1;
    const auto threads = static_cast<int64_t>(
        std::clamp<double>(static_cast<double>(out.numel()) * k / kWorkPerThread, 1, at::get_num_threads()));
    const int64_t parts = batch % threads == 0 || batch > 8 * threads ? 1 : threads;
    const int64_t leftStep = broadcastStride(a, -3), rightStep = broadcastStride(b, -3);
    const auto work = [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t index = task / parts;
        Gemm one = first;
        one.left.data += index * leftStep;
        one.right.data += index * rightStep;
        one.out += index * m * n;
        one.addend += index * addendStep;
        gemmPart(one, task % parts, parts);
      }
    };
    threads == 1 ? work(0, batch) : parallelFor(batch * parts, 1, work);
    return out;
  }
};

template <int Dims, Tensor (*Theirs)(const Tensor&, const Tensor&)>
Tensor multiply(const Tensor& left, const Tensor& right) {
  const Product product{Dims, left, right};
  return product.isOurs() ? product.compute() : Theirs(left, right);
}

template <int Dims, Tensor& (*Theirs)(const Tensor&, const Tensor&, Tensor&)>
Tensor& multiplyOut(const Tensor& left, const Tensor& right, Tensor& out) {
  const Product product{Dims, left, right};
  return product.isOursInto(out) ? product.computeInto(out) : Theirs(left, right, out);
}

template <int Dims, auto Theirs>
Tensor add(const Tensor& self, const Tensor& left, const Tensor& right, const Scalar& beta,
           const Scalar& alpha) {
  const Product product{Dims, left, right, &self, beta, alpha};
  return product.isOurs() ? product.compute() : Theirs(self, left, right, beta, alpha);
}

template <int Dims, auto Theirs>
Tensor& addOut(const Tensor& self, const Tensor& left, const Tensor& right, const Scalar& beta,
               const Scalar& alpha, Tensor& out) {
  const Product product{Dims, left, right, &self, beta, alpha};
  return product.isOursInto(out) ? product.computeInto(out) : Theirs(self, left, right, beta, alpha, out);
}

template <int Dims, auto Theirs>
Tensor& addInPlace(Tensor& self, const Tensor& left, const Tensor& right, const Scalar& beta,
                   const Scalar& alpha) {
  const Product product{Dims, left, right, &self, beta, alpha};
  return product.isOursInto(self) ? product.computeInto(self) : Theirs(self, left, right, beta, alpha);
}

}  // namespace

void overrideProducts(torch::Library& library) {
  library.impl("mm", TORCH_FN((multiply<2, at::cpu::mm>)));
  library.impl("mm.out", TORCH_FN((multiplyOut<2, at::cpu::mm_outf>)));
  library.impl("bmm", TORCH_FN((multiply<3, at::cpu::bmm>)));
  library.impl("bmm.out", TORCH_FN((multiplyOut<3, at::cpu::bmm_outf>)));
  library.impl("addmm", TORCH_FN((add<2, at::cpu::addmm>)));
  library.impl("addmm.out", TORCH_FN((addOut<2, at::cpu::addmm_outf>)));
  library.impl("addmm_", TORCH_FN((addInPlace<2, at::cpu::addmm_>)));
  library.impl("baddbmm", TORCH_FN((add<3, at::cpu::baddbmm>)));
  library.impl("baddbmm.out", TORCH_FN((addOut<3, at::cpu::baddbmm_outf>)));
  library.impl("baddbmm_", TORCH_FN((addInPlace<3, at::cpu::baddbmm_>)));
}

}  // namespace td
