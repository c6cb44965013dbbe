// Arithmetic, comparison and casts, and the activations that the core spells with them.

#include "base/convert.h"
#include "base/error.h"
#include "export/onnx/translator.h"
#include "export/rewrite/rewrites.h"

namespace thaw::onnx {
namespace {

using ir::BinaryFn;
using ir::CompareFn;
using ir::Kind;
using ir::UnaryFn;

constexpr int kBitwiseOpset = 18;
constexpr int kStringEqualOpset = 19;
constexpr int kStringConcatOpset = 20;

// That of the first operand that is not broadcast.
Order working_order(const Translator& translator, const ir::Node& node) {
  for (const Value input : node.inputs) {
    const Order order = translator.order_of(input);
    if (input.shape() == node.types[0].shape && !std::ranges::is_sorted(order)) return order;
  }
  return natural_order(node.types[0].rank());
}

// The x of fn(x, number), in either order.
Value operand_beside(Value result, BinaryFn fn, double number) {
  for (const auto& [x, other] : operands_of(result, fn)) {
    if (number_in(other) == number) return x;
  }
  return {};
}

// Runtimes fuse these into the convolution before them, which they do not do for Max, Min and Where.
Port activation(Translator& translator, const ir::Node& node, const Order& order) {
  Emitter& emit = translator.emit;
  const Value y = node.result();
  if (y.dtype() != DType::F32 && y.dtype() != DType::F16) return {};
  if (const Value x = operand_beside(y, BinaryFn::Max, 0)) return emit("Relu", {translator.get(x, order)});
  for (const auto& [floored, high] : operands_of(y, BinaryFn::Min)) {
    for (const auto& [x, low] : operands_of(floored, BinaryFn::Max)) {
      if (number_in(low) && number_in(low) <= number_in(high))
        return emit("Clip", {translator.get(x, order), translator.get(low), translator.get(high)});
    }
  }
  const auto* test = node.kind() == Kind::Select ? node.inputs[0].node->op.get_if<ir::Compare>() : nullptr;
  if (!test || number_in(node.inputs[0].node->inputs[1]) != 0) return {};
  const Value x = node.inputs[0].node->inputs[0];
  if (test->fn == CompareFn::Greater && node.inputs[1] == x) {
    for (const auto& [same, slope] : operands_of(node.inputs[2], BinaryFn::Mul)) {
      if (const auto alpha = number_in(slope); alpha && same == x)
        return emit("LeakyRelu", {translator.get(x, order)}, {{"alpha", static_cast<float>(*alpha)}});
    }
  }
  if (test->fn == CompareFn::Less && node.inputs[2] == x) {
    const Value power = operand_beside(node.inputs[1], BinaryFn::Sub, 1);
    const Value exponent = power ? operand_of(power, UnaryFn::Exp) : Value();
    if (exponent && operand_beside(exponent, BinaryFn::Min, 0) == x)
      return emit("Elu", {translator.get(x, order)});
  }
  return {};
}

Port unary(Emitter& emit, UnaryFn fn, Port x) {
  if (fn == UnaryFn::Rsqrt) return emit("Reciprocal", {emit("Sqrt", {x})});
  // The functions that rewriting has left have the same names in ONNX.
  std::string op(name_of(fn));
  op[0] = static_cast<char>(std::toupper(op[0]));
  return emit(op, {x});
}

Port binary(Translator& translator, BinaryFn fn, const Ports& in) {
  Emitter& emit = translator.emit;
  const auto logical = [&](const std::string& op) {
    if (in[0].dtype == DType::Bool) return emit(op, in);
    translator.require_opset(kBitwiseOpset);
    return emit("Bitwise" + op, in);
  };
  if (in[0].dtype == DType::String) {
    translator.require_opset(kStringConcatOpset);
    return emit("StringConcat", in);
  }
  switch (fn) {
    case BinaryFn::Add: return emit("Add", in);
    case BinaryFn::Sub: return emit("Sub", in);
    case BinaryFn::Mul: return emit("Mul", in);
    case BinaryFn::Div: return emit("Div", in);
    case BinaryFn::Mod: return emit("Mod", in, {{"fmod", 1}});  // Only floats are left,
    case BinaryFn::FloorMod: return emit("Mod", in);            // and here only integers.
    case BinaryFn::Pow: return emit("Pow", in);
    case BinaryFn::Min: return emit("Min", in);
    case BinaryFn::Max: return emit("Max", in);
    case BinaryFn::And: return logical("And");
    case BinaryFn::Or: return logical("Or");
    case BinaryFn::Xor: return logical("Xor");
    default: unsupported("ONNX has no {}", name_of(fn));
  }
}

// ONNX Runtime drops a sum with a float64 constant that is 0 as a float32, and a product with one that is 1.
Port with_nearly_neutral(Emitter& emit, const ir::Node& node, Ports in) {
  const BinaryFn fn = node.op.get<ir::Binary>().fn;
  for (const int i : {1, 0}) {
    const Tensor* tensor = node.inputs[i].constant();
    if (!(is_additive(fn) || is_multiplicative(fn)) || !tensor || tensor->dtype() != DType::F64 ||
        tensor->size() != 1)
      continue;
    const double number = tensor->item<double>(), neutral = is_multiplicative(fn) ? 1 : 0;
    if (number == neutral || static_cast<float>(number) != neutral) continue;
    if (fn == BinaryFn::Sub) in[1] = emit("Neg", {in[1]});
    if (is_additive(fn)) return emit("Sum", in);
    in[i] = emit("Neg", {in[i]});
    return emit("Neg", {emit(fn == BinaryFn::Mul ? "Mul" : "Div", in)});
  }
  return {};
}

Port compare(Translator& translator, CompareFn fn, const Ports& in) {
  constexpr const char* kOps[] = {"Equal", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"};
  if (in[0].dtype == DType::String) {
    if (!is_equality(fn)) unsupported("ONNX cannot order strings");
    translator.require_opset(kStringEqualOpset);
  }
  const Port answer = translator.emit(kOps[static_cast<int>(fn)], in);
  return fn == CompareFn::NotEqual ? translator.emit("Not", {answer}) : answer;
}

Port cast(Emitter& emit, Port x, DType dtype) {
  // TensorFlow wraps a float that a narrow integer cannot hold, where ONNX leaves it undefined.
  if (is_float(x.dtype) && is_integer(dtype) && size_of(dtype) < 4) x = emit.cast(x, DType::I32);
  return emit.cast(x, dtype);
}

Port pointwise(Translator& translator, const ir::Node& node, const Order& order) {
  if (const Port fused = activation(translator, node, order)) return fused;
  Ports in;
  for (const Value input : node.inputs) in.push_back(translator.get(input, order));
  switch (node.kind()) {
    case Kind::Unary: return unary(translator.emit, node.op.get<ir::Unary>().fn, in[0]);
    case Kind::Binary:
      if (const Port exact = with_nearly_neutral(translator.emit, node, in)) return exact;
      return binary(translator, node.op.get<ir::Binary>().fn, in);
    case Kind::Compare: return compare(translator, node.op.get<ir::Compare>().fn, in);
    case Kind::Select: return translator.emit("Where", in);
    default: return cast(translator.emit, in[0], node.types[0].dtype);
  }
}

}  // namespace

void translate_pointwise(Translator& translator, const ir::Node& node) {
  if (node.kind() == Kind::Bitcast) unsupported("ONNX cannot read or set the bits of a float");
  if (translate_normalization(translator, node)) return;
  const Order order = working_order(translator, node);
  translator.set(node.result(), pointwise(translator, node, order), order);
}

}  // namespace thaw::onnx
