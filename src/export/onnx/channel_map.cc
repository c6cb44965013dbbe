#include "export/onnx/channel_map.h"

#include <cmath>

#include "base/convert.h"
#include "export/rewrite/rewrites.h"
#include "ir/build.h"
#include "passes/regrouping.h"

namespace thaw::onnx {

ChannelMap::ChannelMap(const Translator& translator, Value x, const ir::Node* first, const Tensor* weights,
                       int axis)
    : dtype_(x.dtype()),
      weights_(weights),
      axis_(weights && axis < 0 ? axis + weights->rank() : axis),
      regroups_(!passes::feeds_steps(x, [&](Value value) { return translator.readers(value); })) {
  if (!is_float(dtype_) || x.dim(-1) <= 0) return;
  scale_.assign(x.dim(-1), 1);
  shift_.assign(x.dim(-1), 0);
  // A float16 batch norm widens its input, so a run counts only as far as it is back in the first dtype.
  ChannelMap longer = *this;
  for (const ir::Node* node = first; node && longer.extend(*node, x); node = translator.sole_reader(x)) {
    x = longer.results_.emplace_back(node->result());
    if (x.dtype() == dtype_) *this = longer;
  }
}

Tensor ChannelMap::scale() const { return convert(Tensor::vector(scale_), dtype_); }

Tensor ChannelMap::shift() const { return convert(Tensor::vector(shift_), dtype_); }

Port ChannelMap::scaled(Translator& translator, Value weights, const Order& order) const {
  if (!scales()) return translator.get(weights, order);
  return translator.emit.constant(evaluate([&] {
    const DType wide = dtype_ == DType::F64 ? dtype_ : DType::F32;
    Shape shape(weights.rank() - axis_, 1);
    shape[0] = std::ssize(scale_);
    const Value factors = ir::constant(convert(Tensor::vector(scale_), wide).reshaped(shape));
    return ir::transpose(ir::cast(ir::cast(ir::constant(*weights_), wide) * factors, dtype_), order);
  }));
}

void ChannelMap::set_results(Translator& translator, Port port, const Order& order) const {
  for (const Value result : results_) translator.set(result, port, order);
}

// After a refusal, the map is of no further use.
bool ChannelMap::extend(const ir::Node& node, Value x) {
  using ir::BinaryFn;
  if (node.kind() == ir::Kind::Cast) return dtype_ == DType::F16 && is_float(node.types[0].dtype);
  const auto* op = node.op.get_if<ir::Binary>();
  if (!op || node.types[0].shape != x.shape()) return false;
  const bool multiplies = op->fn == BinaryFn::Mul || op->fn == BinaryFn::Div;
  const bool adds = op->fn == BinaryFn::Add || op->fn == BinaryFn::Sub;
  if (!(multiplies && regroups_ && weights_) && !(adds && (regroups_ || !shifts()))) return false;
  for (const auto& [same, other] : operands_of(node.result(), op->fn)) {
    const Tensor* tensor = other.constant();
    if (same != x || !tensor || tensor->size() != (tensor->rank() == 0 ? 1 : tensor->dim(-1))) continue;
    const std::vector<double> numbers = to_doubles(*tensor);
    for (size_t c = 0; c < scale_.size(); ++c) {
      const double given = numbers[c % numbers.size()];
      const double number = op->fn == BinaryFn::Sub ? -given : op->fn == BinaryFn::Div ? 1 / given : given;
      if (multiplies) scale_[c] *= number;
      shift_[c] = multiplies ? shift_[c] * number : shift_[c] + number;
    }
    return std::ranges::all_of(shift_, passes::is_small_bias) && (adds || weights_stay_in_range());
  }
  return false;
}

// A channel's largest weight must not overflow, nor come so near to zero that the others lose their digits.
bool ChannelMap::weights_stay_in_range() {
  if (weights_->size() == 0) return false;
  if (largest_weights_.empty()) {
    std::vector<int> others = natural_order(weights_->rank());
    std::erase(others, axis_);
    largest_weights_ = to_doubles(
        evaluate([&] { return ir::reduce(ir::ReduceFn::Max, ir::abs(ir::constant(*weights_)), others); }));
  }
  const auto is_within = [](double number, double least, double most) {
    return number == 0 || (number >= least && number <= most);
  };
  const bool is_half = dtype_ == DType::F16;
  for (size_t c = 0; c < scale_.size(); ++c) {
    const double factor = std::abs(scale_[c]), largest = largest_weights_[c] * factor;
    if (!is_within(factor, 1e-37, 1e37) ||
        !is_within(largest, is_half ? 0x1p-14 : 1e-30, is_half ? 0x1p15 : 1e30))
      return false;
  }
  return true;
}

}  // namespace thaw::onnx
