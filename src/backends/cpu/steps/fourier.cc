// Fourier transforms in float32, a vector's worth of signals at a time. An inverse is the forward transform
// between conjugates, and a real signal is transformed as a complex one of half the length.

#include "backends/cpu/simd/fourier.h"

#include <cmath>
#include <numbers>

#include "backends/cpu/simd/training.h"
#include "backends/cpu/steps/steps.h"

namespace thaw::cpu {
namespace {

using ir::HostFn;

constexpr int64_t kLongest = 1 << 14;

std::vector<Root> roots_of_unity(int64_t order, int64_t count) {
  std::vector<Root> roots;
  for (int64_t k = 0; k < count; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(order);
    roots.push_back({static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
  }
  return roots;
}

class FourierStep final : public Step {
 public:
  FourierStep(const Context& context, const ir::Node& source, int64_t length)
      : fn_(source.op.get<ir::Host>().id.fn),
        length_(length),
        signals_(element_count(source.types[0].shape) / source.result().dim(-1)),
        groups_(ceil_div(signals_, kernels_.lanes)),
        tasks_(context.task_count(40.0 * groups_ * length, groups_)),
        roots_(roots_of_unity(length, length)) {
    node = &source;
    algorithm = "fourier";
    inputs.emplace_back(source.inputs[0], Operand::Access::Dense);
    outputs.emplace_back(source.result(), Operand::Access::Dense);
    if (is_one_of(fn_, HostFn::RealFourier, HostFn::InverseRealFourier))
      real_roots_ = roots_of_unity(2 * length, length + 1);
    scratch_bytes = 2 * (length + 1) * term_floats() * kFloat;
  }

 private:
  int64_t term_floats() const { return 2 * kernels_.lanes; }

  void run(CallState& call) const override {
    const int64_t lanes = kernels_.lanes;
    const int64_t read = byte_size(*inputs[0].type) / kFloat / signals_;
    const int64_t written = byte_size(*outputs[0].type) / kFloat / signals_;
    call.threads->parallel_for(tasks_, [&](int64_t task, int worker) {
      auto* const terms = reinterpret_cast<float*>(call.scratch(worker));
      for (auto [group, end] = share(groups_, tasks_, task); group < end; ++group) {
        const int64_t first = group * lanes, count = std::min(lanes, signals_ - first);
        if (count < lanes) std::fill_n(terms, read * lanes, 0.0F);
        transpose(call.floats(inputs[0]) + first * read, read, count, read, terms, lanes);
        transpose(compute(terms, terms + (length_ + 1) * term_floats()), lanes, written, count,
                  call.floats(outputs[0]) + first * written, written);
      }
    });
  }

  const float* compute(float* terms, float* spare) const {
    const bool is_inverse = is_one_of(fn_, HostFn::InverseFourier, HostFn::InverseRealFourier);
    if (is_inverse) kernels_.scale(terms, length_ + (fn_ == HostFn::InverseRealFourier), 1, -1);
    if (fn_ == HostFn::InverseRealFourier) {
      make_ends_real(terms);
      kernels_.untangle(terms, length_, real_roots_.data(), spare);
      std::swap(terms, spare);
    }
    if (kernels_.transform(terms, length_, roots_.data(), spare) == spare) std::swap(terms, spare);
    if (const float factor = 1 / static_cast<float>(length_); is_inverse)
      kernels_.scale(terms, length_, factor, -factor);
    if (fn_ != HostFn::RealFourier) return terms;
    std::copy_n(terms, term_floats(), terms + length_ * term_floats());
    kernels_.untangle(terms, length_, real_roots_.data(), spare);
    make_ends_real(spare);
    return spare;
  }

  // As they are for a real signal. A rounding error there would turn a phase of pi into -pi.
  void make_ends_real(float* terms) const {
    for (const int64_t term : {int64_t{0}, length_})
      std::fill_n(terms + term * term_floats() + kernels_.lanes, kernels_.lanes, 0.0F);
  }

  FourierKernels kernels_ = fourier_kernels();
  HostFn fn_;
  int64_t length_;  // Of the complex transform.
  int64_t signals_, groups_, tasks_;
  std::vector<Root> roots_, real_roots_;
};

}  // namespace

StepPtr make_fourier_step(Context& context, const ir::Node& node) {
  const ir::Value x = node.inputs[0], y = node.result();
  const bool is_real = x.dtype() == DType::F32 || y.dtype() == DType::F32;
  const int64_t samples = (x.dtype() == DType::F32 ? x : y).dim(-1), length = is_real ? samples / 2 : samples;
  if (length == 0 || length > kLongest || (is_real && samples % 2 != 0)) return nullptr;
  if (y.dtype() == DType::F32 && x.dim(-1) != length + 1) return nullptr;
  int64_t rest = length;
  for (const int64_t radix : kRadices) {
    while (rest % radix == 0) rest /= radix;
  }
  return rest == 1 ? std::make_unique<FourierStep>(context, node, length) : nullptr;
}

}  // namespace thaw::cpu
