// Gradients of the pointwise kinds. Where a function has a corner, they are TensorFlow's.
//
// A rule reads the result rather than the operand if it can, so that the forward pass need not keep both.

#include <numbers>

#include "autodiff/rules.h"
#include "base/convert.h"

namespace thaw::autodiff {
namespace {

using namespace ir;

Value unary_gradient(const Backprop& step) {
  const Value x = step.in[0], y = step.y, dy = step.dy;
  constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;
  switch (step.op<Unary>().fn) {
    using enum UnaryFn;
    case Neg: return -dy;
    case Abs: return dy * unary(Sign, x);
    case Sqrt: return dy * 0.5 / y;
    case Rsqrt: return dy * -0.5 * (y * y * y);
    case Exp: return dy * y;
    case Expm1: return dy * exp(x);
    case Log: return dy / x;
    case Log1p: return dy / (x + 1);
    case Erf: return dy * kErfSlope * exp(-(x * x));
    case Erfc: return dy * -kErfSlope * exp(-(x * x));
    case Sigmoid: return dy * y * (1 - y);
    case Softplus: return dy * sigmoid(x);
    case Sin: return dy * unary(Cos, x);
    case Cos: return -dy * unary(Sin, x);
    case Tan: return dy * (1 + y * y);
    case Asin: return dy * rsqrt(1 - x * x);
    case Acos: return -dy * rsqrt(1 - x * x);
    case Atan: return dy / (1 + x * x);
    case Sinh: return dy * unary(Cosh, x);
    case Cosh: return dy * unary(Sinh, x);
    case Tanh: return dy * (1 - y * y);
    case Asinh: return dy / unary(Cosh, y);
    case Acosh: return dy / unary(Sinh, y);
    case Atanh: return dy / (1 - x * x);
    default: no_gradient(step.node);
  }
}

bool is_literal(Value x, double number) {
  return x.rank() == 0 && x.constant() && to_doubles(*x.constant())[0] == number;
}

bool clamps(const Node& node, BinaryFn fn, double limit) {
  return node.kind() == Kind::Binary && node.op.get<Binary>().fn == fn && is_literal(node.inputs[1], limit);
}

Value binary_gradient(const Backprop& step, bool is_first) {
  const Value a = step.in[0], b = step.in[1], y = step.y, dy = step.dy;
  const auto if_first_wins = [&](Value wins) { return is_first ? where(wins, dy, 0) : where(wins, 0, dy); };
  switch (step.op<Binary>().fn) {
    using enum BinaryFn;
    case Add: return dy;
    case Sub: return is_first ? dy : -dy;
    case Mul: return dy * (is_first ? b : a);
    case Div: return is_first ? dy / b : -dy * y / b;
    case Mod:
    case FloorMod: return is_first ? dy : dy * unary(UnaryFn::Round, (y - a) / b);
    case Pow: return is_first ? dy * b * binary(Pow, a, b - 1) : dy * y * log(where(a > 0, a, 1));
    // A tie goes to the first operand, except at the corner of a ReLU.
    case Min: return if_first_wins(a <= b);
    case Max: return if_first_wins(is_literal(b, 0) ? y > b : a >= b);
    case Atan2: return dy * (is_first ? b : -a) / (a * a + b * b);
    default: no_gradient(step.node);
  }
}

}  // namespace

Value sum_to(Value gradient, Value x, int kept) {
  const int added = gradient.rank() - x.rank();
  std::vector<int> axes;
  for (int axis = 0; axis < gradient.rank() - kept; ++axis) {
    if (axis < added || (x.dim(axis - added) == 1 && gradient.dim(axis) != 1)) {
      axes.push_back(axis);
    } else if (x.dim(axis - added) == kUnknown) {
      // Only the run will tell if the axis was stretched. Split it in two, of which one has size 1.
      const Value size = size_of(x, axis - added), copies = where(equal(size, 1), size_of(gradient, axis), 1);
      const Value split = make_shape(
          {shape_of(gradient, 0, axis), copies, size, shape_of(gradient, axis + 1, gradient.rank())});
      gradient = reduce(ReduceFn::Sum, reshape(gradient, split), {axis});
    }
  }
  return axes.empty() ? gradient : reshape(reduce(ReduceFn::Sum, gradient, axes), shape_of(x));
}

bool differentiate_relu6(const Backprop& step) {
  const Node& inner = *step.node.inputs[0].node;
  if (!clamps(step.node, BinaryFn::Min, 6) || !clamps(inner, BinaryFn::Max, 0)) return false;
  step.tape.add(inner.inputs[0], where(step.y > 0, where(step.y < 6, step.dy, 0), 0));
  return true;
}

Value pointwise_gradient(const Backprop& step, int input) {
  const Value x = step.in[input];
  switch (step.node.kind()) {
    case Kind::Unary: return unary_gradient(step);
    case Kind::Binary: return sum_to(binary_gradient(step, input == 0), x);
    case Kind::Select:
      return sum_to(input == 1 ? where(step.in[0], step.dy, 0) : where(step.in[0], 0, step.dy), x);
    default: return cast(step.dy, x.dtype());
  }
}

}  // namespace thaw::autodiff
