// Pointwise ops in TensorFlow's spelling.

#include "base/convert.h"
#include "frontends/tensorflow/from_core/translator.h"

namespace thaw::tf::from_core {
namespace {

using ir::BinaryFn;
using ir::UnaryFn;

// clang-format off
constexpr std::pair<UnaryFn, std::string_view> kUnaryOps[] = {
    {UnaryFn::Neg, "Neg"}, {UnaryFn::Abs, "Abs"}, {UnaryFn::Sign, "Sign"}, {UnaryFn::Not, "Invert"},
    {UnaryFn::Floor, "Floor"}, {UnaryFn::Ceil, "Ceil"}, {UnaryFn::Round, "Round"}, {UnaryFn::Sqrt, "Sqrt"},
    {UnaryFn::Rsqrt, "Rsqrt"}, {UnaryFn::Exp, "Exp"}, {UnaryFn::Expm1, "Expm1"}, {UnaryFn::Log, "Log"},
    {UnaryFn::Log1p, "Log1p"}, {UnaryFn::Erf, "Erf"}, {UnaryFn::Erfc, "Erfc"}, {UnaryFn::Sigmoid, "Sigmoid"},
    {UnaryFn::Sin, "Sin"}, {UnaryFn::Cos, "Cos"}, {UnaryFn::Tan, "Tan"}, {UnaryFn::Asin, "Asin"},
    {UnaryFn::Acos, "Acos"}, {UnaryFn::Atan, "Atan"}, {UnaryFn::Sinh, "Sinh"}, {UnaryFn::Cosh, "Cosh"},
    {UnaryFn::Tanh, "Tanh"}, {UnaryFn::Asinh, "Asinh"}, {UnaryFn::Acosh, "Acosh"}, {UnaryFn::Atanh, "Atanh"},
};

constexpr std::pair<BinaryFn, std::string_view> kBinaryOps[] = {
    {BinaryFn::Add, "AddV2"}, {BinaryFn::Sub, "Sub"}, {BinaryFn::Mul, "Mul"}, {BinaryFn::Div, "RealDiv"},
    {BinaryFn::FloorDiv, "FloorDiv"}, {BinaryFn::Mod, "TruncateMod"}, {BinaryFn::FloorMod, "FloorMod"},
    {BinaryFn::Pow, "Pow"}, {BinaryFn::Min, "Minimum"}, {BinaryFn::Max, "Maximum"}, {BinaryFn::Atan2, "Atan2"},
    {BinaryFn::And, "BitwiseAnd"}, {BinaryFn::Or, "BitwiseOr"}, {BinaryFn::Xor, "BitwiseXor"},
    {BinaryFn::ShiftLeft, "LeftShift"}, {BinaryFn::ShiftRight, "RightShift"},
};

constexpr std::pair<ir::CompareFn, std::string_view> kComparisons[] = {
    {ir::CompareFn::Equal, "Equal"}, {ir::CompareFn::NotEqual, "NotEqual"}, {ir::CompareFn::Less, "Less"},
    {ir::CompareFn::LessEqual, "LessEqual"}, {ir::CompareFn::Greater, "Greater"},
    {ir::CompareFn::GreaterEqual, "GreaterEqual"},
};
// clang-format on

template <class Fn, size_t N>
Wires spelled(Translator& to, const std::pair<Fn, std::string_view> (&ops)[N], Fn fn, const Wires& in) {
  const auto* op = std::ranges::find(ops, fn, &std::pair<Fn, std::string_view>::first);
  if (op == std::end(ops)) return {};
  return {to.add({op->second, "T", in.size() == 1 ? "y" : "z"}, in)};
}

bool is_relu(const ir::Node& node) {
  const Tensor* floor = node.inputs[1].constant();
  return node.op.get<ir::Binary>().fn == BinaryFn::Max && floor && floor->rank() == 0 &&
         is_float(floor->dtype()) && to_doubles(*floor)[0] == 0;
}

// TensorFlow fuses a bias into the product before it only under this name, and then fails on one in groups.
bool is_bias(const ir::Node& node) {
  const ir::Value x = node.inputs[0], bias = node.inputs[1];
  const auto* conv = x.node->op.get_if<ir::Conv>();
  const bool follows_product = conv ? conv->groups == 1 : x.node->kind() == ir::Kind::MatMul;
  return node.op.get<ir::Binary>().fn == BinaryFn::Add && follows_product && bias.rank() == 1 &&
         bias.dim(0) != kUnknown && bias.dim(0) == x.dim(-1);
}

Wires binary_op(Translator& to, const ir::Node& node, const Wires& in) {
  const BinaryFn fn = node.op.get<ir::Binary>().fn;
  const DType dtype = in[0].dtype;
  if (dtype == DType::Bool) {
    if (is_one_of(fn, BinaryFn::And, BinaryFn::Min)) return {to.add({"LogicalAnd", "", "z"}, in)};
    if (is_one_of(fn, BinaryFn::Or, BinaryFn::Max)) return {to.add({"LogicalOr", "", "z"}, in)};
    return fn == BinaryFn::Xor ? Wires{to.add({"NotEqual", "T", "z"}, in)} : Wires();
  }
  if (dtype == DType::String) return {to.add({"Add", "T", "z"}, in)};
  if (fn == BinaryFn::Div && is_integer(dtype)) return {to.add({"TruncateDiv", "T", "z"}, in)};
  if (is_relu(node)) return {to.add({"Relu", "T", "activations"}, {in[0]})};
  if (is_bias(node)) return {to.add({"BiasAdd"}, in)};
  return spelled(to, kBinaryOps, fn, in);
}

}  // namespace

Wires translate_pointwise(Translator& to, const ir::Node& node, const Wires& in) {
  switch (node.kind()) {
    case ir::Kind::Unary: {
      const UnaryFn fn = node.op.get<ir::Unary>().fn;
      if (fn == UnaryFn::Softplus) return {to.add({"Softplus", "T", "activations"}, in)};
      if (fn == UnaryFn::Not && in[0].dtype == DType::Bool) return {to.add({"LogicalNot", "", "y"}, in)};
      return spelled(to, kUnaryOps, fn, in);
    }
    case ir::Kind::Binary: return binary_op(to, node, in);
    case ir::Kind::Compare: return spelled(to, kComparisons, node.op.get<ir::Compare>().fn, in);
    case ir::Kind::Select: return {to.add({"SelectV2", "- T"}, in)};
    default: return {to.cast(in[0], node.types[0].dtype)};
  }
}

}  // namespace thaw::tf::from_core
