// Functions of each element, constants and casts.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/convert.h"
#include "frontends/keras/functions/function.h"
#include "ir/stop_gradient.h"

namespace thaw::keras {
namespace {

using namespace ir;
using A = const Arguments&;

// TensorFlow's op, spelled as a template argument.
template <size_t kLength>
struct OpName {
  constexpr OpName(const char (&name)[kLength]) { std::copy_n(name, kLength, text); }
  char text[kLength];
};

Object apply_to_pair(A a, const char* op) { return a.apply(op, with_common_dtype({a[0], a[1]})); }

template <OpName kOp>
constexpr Function of_any(std::string_view names) {
  return {names, "x", [](A a) -> Object { return a.apply(kOp.text, {a.tensor(0)}); }};
}

template <OpName kOp>
constexpr Function of_reals(std::string_view names) {
  return {names, "x", [](A a) -> Object { return a.apply(kOp.text, {a.real_tensor(0)}); }};
}

template <OpName kOp>
constexpr Function of_pair(std::string_view names) {
  return {names, "x|x1|self y|x2|a|other", [](A a) { return apply_to_pair(a, kOp.text); }};
}

Value truth_of(Value x) { return x.dtype() == DType::Bool ? x : not_equal(x, 0.0); }

// TensorFlow divides wide integers as float64.
Object true_divide(A a) {
  const Values pair = with_common_dtype({a[0], a[1]});
  const DType given = pair[0].dtype();
  const bool is_wide = size_of(given) >= 4 && !a.is_of("ops");
  const DType dtype = is_float(given) ? given : is_wide ? DType::F64 : DType::F32;
  return cast(pair[0], dtype) / cast(pair[1], dtype);
}

// A square is common, and far cheaper as a product.
Object power(A a) {
  const Values pair = with_common_dtype({a[0], a[1]});
  return a[1].is_number() && a[1].real() == 2 ? pair[0] * pair[0] : a.apply("Pow", pair);
}

Object clip(A a) {
  Object x = a[0];
  for (const auto& [bound, fn] : {std::pair(a[1], BinaryFn::Max), std::pair(a[2], BinaryFn::Min)}) {
    if (bound.is_none()) continue;
    const Values pair = with_common_dtype({x, bound});
    x = binary(fn, pair[0], pair[1]);
  }
  return x;
}

Object choose(A a) {
  if (a[1].is_none()) unsupported("{} is not supported with one argument", a.name);
  const Values pair = with_common_dtype({a[1], a[2]});
  Value condition = truth_of(a.tensor(0));
  // K.switch aligns them on the left.
  if (a.is_of("K")) condition = tf::align_left(condition, std::max(condition.rank(), pair[0].rank()));
  return select(condition, pair[0], pair[1]);
}

Object round_to_even(A a) {
  if (a.integer(1, 0) == 0) return a.apply("Round", {a.tensor(0)});
  const double scale = std::pow(10, a[1].real());
  return unary(UnaryFn::Round, a.real_tensor(0) * scale) / scale;
}

DType dtype_or(const Object& name, DType fallback) { return name.is_none() ? fallback : dtype_named(name); }

// Python's numbers go to their dtype at once, and not by way of float32 or int32.
Value converted(const Object& value, const Object& dtype) {
  if (dtype.is_none()) return to_tensor(value);
  const std::optional<Tensor> array = array_of(value);
  return array ? constant(convert(*array, dtype_named(dtype))) : cast(to_tensor(value), dtype_named(dtype));
}

Object make_constant(A a) {
  const Value x = converted(a[0], a.is_of("K") ? a[1].otherwise("float32") : a[1]);
  if (a[2].is_none()) return x;
  return x.rank() == 0 ? broadcast(x, to_shape(a[2])) : reshape(x, to_shape(a[2]));
}

Value filled_like(Value x, double value, const Object& dtype) {
  return broadcast(scalar(dtype_or(dtype, x.dtype()), value), shape_of(x));
}

Value filled(A a, double value) {
  return broadcast(scalar(dtype_or(a[1], DType::F32), value), to_shape(a[0]));
}

Object make_range(A a) {
  const bool counts = a[1].is_none();
  const Value steps =
      a.apply("Range", with_common_dtype({counts ? 0 : a[0], counts ? a[0] : a[1], a[2].otherwise(1)}));
  return cast(steps, dtype_or(a[3], a.is_of("K") ? DType::I32 : steps.dtype()));
}

Object random_normal(A a) {
  const Value noise = a.apply("RandomStandardNormal", {to_shape(a[0])},
                              {{"dtype", attribute::type(dtype_or(a[3], DType::F32))}});
  const Values terms = with_common_dtype({noise, a[2].otherwise(1), a[1].otherwise(0)});
  return terms[0] * terms[1] + terms[2];
}

Object add_bias(A a) {
  const Values pair = with_common_dtype({a[0], a[1]});
  const bool is_first = a[2].equals("channels_first") || a[2].otherwise("").text().starts_with("NC");
  return pair[0] + (is_first ? tf::align_left(pair[1], pair[0].rank() - 1) : pair[1]);
}

Object combine_all(A a, BinaryFn fn) {
  const Values terms = with_common_dtype(a[0].items());
  if (terms.empty()) fail("{} needs some tensors", a.name);
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                         [&](Value x, Value y) { return binary(fn, x, y); });
}

constexpr Function kArithmetic[] = {
    of_any<"Abs">("*.abs *.absolute np.abs"),
    of_any<"Neg">("*.negative"),
    of_any<"Sign">("*.sign"),
    of_any<"Square">("*.square np.square"),
    of_any<"Invert">("ops.bitwise_invert ops.bitwise_not"),
    of_reals<"Sqrt">("*.sqrt np.sqrt"),
    of_reals<"Rsqrt">("*.rsqrt"),
    of_reals<"Reciprocal">("*.reciprocal"),
    of_reals<"Exp">("*.exp np.exp"),
    of_reals<"Expm1">("*.expm1"),
    of_reals<"Log">("*.log np.log"),
    of_reals<"Log1p">("*.log1p"),
    of_reals<"Erf">("*.erf"),
    of_reals<"Erfc">("*.erfc"),
    of_reals<"Floor">("*.floor"),
    of_reals<"Ceil">("*.ceil"),
    of_reals<"Sin">("*.sin np.sin"),
    of_reals<"Cos">("*.cos np.cos"),
    of_reals<"Tan">("*.tan"),
    of_reals<"Asin">("*.asin *.arcsin"),
    of_reals<"Acos">("*.acos *.arccos"),
    of_reals<"Atan">("*.atan *.arctan"),
    of_reals<"Sinh">("*.sinh"),
    of_reals<"Cosh">("*.cosh"),
    of_reals<"Tanh">("*.tanh"),
    of_reals<"Asinh">("*.asinh *.arcsinh"),
    of_reals<"Acosh">("*.acosh *.arccosh"),
    of_reals<"Atanh">("*.atanh *.arctanh"),
    of_reals<"IsNan">("*.is_nan *.isnan"),
    of_reals<"IsInf">("*.is_inf *.isinf"),
    of_reals<"IsFinite">("*.is_finite *.isfinite"),
    of_pair<"AddV2">("*.add"),
    of_pair<"Sub">("*.subtract"),
    of_pair<"Mul">("*.multiply"),
    of_pair<"Div">("tf.div"),
    of_pair<"DivNoNan">("*.divide_no_nan"),
    of_pair<"FloorDiv">("*.floordiv *.floor_div *.floor_divide"),
    of_pair<"FloorMod">("*.mod *.floormod"),
    of_pair<"Maximum">("*.maximum"),
    of_pair<"Minimum">("*.minimum"),
    of_pair<"SquaredDifference">("*.squared_difference"),

    of_pair<"Equal">("*.equal *.eq"),
    of_pair<"NotEqual">("*.not_equal *.ne"),
    of_pair<"Less">("*.less"),
    of_pair<"LessEqual">("*.less_equal"),
    of_pair<"Greater">("*.greater"),
    of_pair<"GreaterEqual">("*.greater_equal"),
    {"*.divide *.truediv *.true_divide *.realdiv", "x|x1 y|x2", true_divide},
    {"*.atan2 *.arctan2", "y|x1 x|x2", [](A a) { return apply_to_pair(a, "Atan2"); }},
    {"*.pow *.power", "x|x1 y|x2|a", power},
    {"*.logical_and", "x|x1 y|x2",
     [](A a) -> Object { return truth_of(a.tensor(0)) & truth_of(a.tensor(1)); }},
    {"*.logical_or", "x|x1 y|x2",
     [](A a) -> Object { return truth_of(a.tensor(0)) | truth_of(a.tensor(1)); }},
    {"*.logical_xor", "x|x1 y|x2",
     [](A a) -> Object { return not_equal(truth_of(a.tensor(0)), truth_of(a.tensor(1))); }},
    {"*.logical_not", "x", [](A a) -> Object { return ~truth_of(a.tensor(0)); }},
    {"K.sqrt", "x", [](A a) -> Object { return sqrt(maximum(a.real_tensor(0), 0)); }},
    {"ops.log2", "x", [](A a) -> Object { return log(a.real_tensor(0)) / std::numbers::ln2; }},
    {"ops.log10", "x", [](A a) -> Object { return log(a.real_tensor(0)) / std::numbers::ln10; }},
    {"*.round", "x decimals", round_to_even},
    {"*.clip *.clip_by_value", "x|t min_value|x_min|clip_value_min max_value|x_max|clip_value_max", clip},
    {"*.where K.switch", "condition x|x1|then_expression y|x2|else_expression", choose},
    {"*.bias_add", "value|x bias data_format", add_bias},
    {"tf.add_n layers.add", "inputs", [](A a) { return combine_all(a, BinaryFn::Add); }},
    {"layers.multiply", "inputs", [](A a) { return combine_all(a, BinaryFn::Mul); }},

    {"*.identity ops.copy", "x|input", [](A a) -> Object { return a.tensor(0); }},
    {"*.stop_gradient", "x|input|variable|variables",
     [](A a) -> Object { return stop_gradient(a.tensor(0)); }},
    {"*.cast", "x dtype", [](A a) -> Object { return converted(a[0], a[1]); }},
    {"tf.to_float K.cast_to_floatx", "x", [](A a) -> Object { return converted(a[0], "float32"); }},
    {"*.constant *.convert_to_tensor ops.array np.array", "value|x dtype shape", make_constant},
    {"*.zeros", "shape dtype", [](A a) -> Object { return filled(a, 0); }},
    {"*.ones", "shape dtype", [](A a) -> Object { return filled(a, 1); }},
    {"*.zeros_like", "x|input dtype", [](A a) -> Object { return filled_like(a.tensor(0), 0, a[1]); }},
    {"*.ones_like", "x|input dtype", [](A a) -> Object { return filled_like(a.tensor(0), 1, a[1]); }},
    {"ops.full_like", "x fill_value dtype",
     [](A a) -> Object { return filled_like(a.tensor(0), a[1].real(), a[2]); }},
    {"tf.fill", "dims value", [](A a) -> Object { return broadcast(a.tensor(1), to_shape(a[0])); }},
    {"*.range *.arange", "start limit|stop delta|step dtype", make_range},
    {"*.random_normal random.normal", "shape mean stddev dtype seed", random_normal},
    {"K.epsilon config.epsilon", "", [](A) -> Object { return 1e-7; }},
    {"K.floatx config.floatx", "", [](A) -> Object { return "float32"; }},
};

}  // namespace

std::span<const Function> arithmetic_functions() { return kArithmetic; }

}  // namespace thaw::keras
