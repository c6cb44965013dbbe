// Activations, which layers name and functions call alike.

#include "frontends/keras/functions/function.h"
#include "frontends/tensorflow/ops/layers.h"
#include "ir/composites.h"

namespace thaw::keras {
namespace {

using namespace ir;
using A = const Arguments&;

Value clipped(Value x, double least, double most) { return minimum(maximum(x, least), most); }
Value softplus(Value x) { return unary(UnaryFn::Softplus, x); }

Object relu(A a) {
  const Value x = a.tensor(0);
  const double slope = a.real(1, 0), threshold = a.real(3, 0);
  if (slope != 0 && a[2].is_none() && threshold == 0)
    return tf::activate("LeakyRelu", x, static_cast<float>(slope));
  Value y = threshold == 0 ? maximum(x, 0) : where(x > threshold, x, 0);
  if (!a[2].is_none()) y = minimum(threshold < 0 ? maximum(y, 0) : y, a[2].real());
  return slope == 0 ? y : y - maximum(threshold - x, 0) * slope;
}

Object elu(A a) {
  const Value x = a.real_tensor(0), y = tf::activate("Elu", x);
  return a.real(1, 1) == 1 ? y : select(x > 0, y, y * a[1].real());
}

Object celu(A a) {
  const Value x = a.real_tensor(0);
  return maximum(x, 0) + unary(UnaryFn::Expm1, minimum(x, 0) / a.real(1, 1)) * a.real(1, 1);
}

// Keras 3 changed the slope.
Object hard_sigmoid(A a) {
  const Value x = a.real_tensor(0);
  const bool is_gentle = a.context.writer.at_least(3) && !a.is_of("K");
  return is_gentle ? clipped(x + 3, 0, 6) / 6 : clipped(x * 0.2 + 0.5, 0, 1);
}

Object gated_linear_unit(A a) {
  const Value x = a.real_tensor(0);
  const int axis = a.axis(1, -1, x.rank());
  const Value half = size_of(x, axis) / 2;
  check(equal(half * 2, size_of(x, axis)), "glu needs an axis of even size");
  return slice_axis(x, axis, index(0), half) * sigmoid(slice_axis(x, axis, half, half));
}

// The point of the simplex that is nearest to x.
Object sparsemax(A a) {
  const int axis = a.axis(1, -1, a.tensor(0).rank());
  const Value x = move_axis(a.real_tensor(0), axis, -1), count = size_of(x, -1);
  const Value sorted = emit(Sort{.descending = true}, {x, count})[0];
  const Value levels = (cumulative_sum(sorted, -1) - 1) / cast(iota(count) + 1, x.dtype());
  return move_axis(maximum(x - reduce(ReduceFn::Max, levels, {-1}, true), 0), -1, axis);
}

Value along_last_axis(Value x, int axis, Value (*function)(Value)) {
  return axis == x.rank() - 1 ? function(x) : move_axis(function(move_axis(x, axis, -1)), -1, axis);
}

Object log_softmax_along(A a) {
  return along_last_axis(a.real_tensor(0), a.axis(1, -1, a.tensor(0).rank()), log_softmax);
}

constexpr Function kActivations[] = {
    {"activations.linear", "x", [](A a) { return a[0]; }},
    {"*.relu ops.re_lu", "x|features alpha|negative_slope max_value threshold", relu},
    {"*.elu", "x|features alpha", elu},
    {"*.celu", "x alpha", celu},
    {"*.glu", "x axis", gated_linear_unit},
    {"*.hard_sigmoid", "x", hard_sigmoid},
    {"*.sparsemax", "x axis", sparsemax},
    {"*.log_softmax activations.log_softmax_v2", "x|logits axis|dim", log_softmax_along},
    {"*.softmax activations.softmax_v2", "x|logits axis|dim",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return softmax_over(x, to_axes(a[1].otherwise(-1), x.rank()));
     }},
    {"*.relu6", "x|features", [](A a) -> Object { return tf::activate("Relu6", a.real_tensor(0)); }},
    {"*.selu", "x|features", [](A a) -> Object { return tf::activate("Selu", a.real_tensor(0)); }},
    {"*.softsign", "x|features", [](A a) -> Object { return tf::activate("Softsign", a.real_tensor(0)); }},
    {"*.leaky_relu", "x|features alpha|negative_slope",
     [](A a) -> Object {
       return tf::activate("LeakyRelu", a.real_tensor(0), static_cast<float>(a.real(1, 0.2)));
     }},
    {"*.gelu", "x|features approximate",
     [](A a) -> Object {
       return tf::activate(a.flag(1, a.is_of("ops")) ? "GeluApproximate" : "GeluExact", a.real_tensor(0));
     }},
    {"*.sigmoid", "x", [](A a) -> Object { return sigmoid(a.real_tensor(0)); }},
    {"*.softplus", "x|features", [](A a) -> Object { return softplus(a.real_tensor(0)); }},
    {"*.log_sigmoid", "x", [](A a) -> Object { return -softplus(-a.real_tensor(0)); }},
    {"*.exponential", "x", [](A a) -> Object { return exp(a.real_tensor(0)); }},
    {"*.silu *.swish", "x|features beta",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return x * sigmoid(a.real(1, 1) == 1 ? x : x * a[1].real());
     }},
    {"*.hard_silu *.hard_swish", "x",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return x * clipped(x + 3, 0, 6) / 6;
     }},
    {"*.mish", "x",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return x * tanh(softplus(x));
     }},
    {"*.hard_tanh", "x", [](A a) -> Object { return clipped(a.real_tensor(0), -1, 1); }},
    {"*.tanh_shrink", "x",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return x - tanh(x);
     }},
    {"*.hard_shrink", "x threshold",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return where(abs(x) > a.real(1, 0.5), x, 0);
     }},
    {"*.soft_shrink", "x threshold",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return x - clipped(x, -a.real(1, 0.5), a.real(1, 0.5));
     }},
    {"*.threshold", "x threshold default_value",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return where(x > a[1].real(), x, a[2].real());
     }},
    {"*.squareplus", "x b",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return (x + sqrt(x * x + a.real(1, 4))) * 0.5;
     }},
    {"*.sparse_sigmoid", "x", [](A a) -> Object { return clipped((a.real_tensor(0) + 1) * 0.5, 0, 1); }},
    {"*.sparse_plus", "x",
     [](A a) -> Object {
       const Value x = a.real_tensor(0);
       return where(x <= -1, 0, select(x < 1, (x + 1) * (x + 1) * 0.25, x));
     }},
};

}  // namespace

Value softmax_over(Value x, const std::vector<int>& axes) {
  if (axes.size() == 1) return along_last_axis(x, axes[0], softmax);
  const Value powers = exp(x - reduce(ReduceFn::Max, x, axes, true));
  return powers / reduce(ReduceFn::Sum, powers, axes, true);
}

std::span<const Function> activation_functions() { return kActivations; }

}  // namespace thaw::keras
