// Beyond float arithmetic, the pointwise ops that loop counters, masks and image inputs need. None can fail.

#include "backends/cpu/map_kernels.h"

#include <functional>

namespace thaw::cpu {
namespace {

using ir::BinaryFn;
using ir::CompareFn;

template <class In, class Fn>
void map_one(const void* a, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  using Out = decltype(Fn{}(In{}));
  for (int64_t i = 0; i < count; ++i) static_cast<Out*>(out)[i] = Fn{}(static_cast<const In*>(a)[i]);
}

template <class In, class Out, class Fn>
void map_two(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Out*>(out)[i] = Fn{}(static_cast<const In*>(a)[i], static_cast<const In*>(b)[i]);
  }
}

template <class T>
void select(const void* condition, const void* a, const void* b, void* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T if_true = static_cast<const T*>(a)[i];
    const T if_false = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const uint8_t*>(condition)[i] ? if_true : if_false;
  }
}

template <class T>
MapKernel integer_kernel(BinaryFn fn) {
  using Wrapping = std::make_unsigned_t<T>;
  switch (fn) {
    case BinaryFn::Add: return map_two<Wrapping, Wrapping, std::plus<>>;
    case BinaryFn::Sub: return map_two<Wrapping, Wrapping, std::minus<>>;
    case BinaryFn::Mul: return map_two<Wrapping, Wrapping, std::multiplies<>>;
    case BinaryFn::Xor: return map_two<Wrapping, Wrapping, std::bit_xor<>>;
    case BinaryFn::Min: return map_two<T, T, decltype([](T a, T b) { return b < a ? b : a; })>;
    case BinaryFn::Max: return map_two<T, T, decltype([](T a, T b) { return b > a ? b : a; })>;
    default: return nullptr;
  }
}

MapKernel binary_kernel(BinaryFn fn, ir::Value right) {
  if (right.dtype() == DType::I32) return integer_kernel<int32_t>(fn);
  if (right.dtype() == DType::U32) return integer_kernel<uint32_t>(fn);
  if (right.dtype() == DType::I64) return integer_kernel<int64_t>(fn);
  if (right.dtype() == DType::Bool && fn == BinaryFn::And) return map_two<uint8_t, uint8_t, std::bit_and<>>;
  if (right.dtype() == DType::Bool && fn == BinaryFn::Or) return map_two<uint8_t, uint8_t, std::bit_or<>>;
  if (right.dtype() != DType::F32) return nullptr;
  if (const Tensor* exponent = right.constant(); fn == BinaryFn::Pow && exponent && exponent->size() == 1) {
    if (exponent->item<float>() == 2) return map_one<float, decltype([](float x) { return x * x; })>;
    if (exponent->item<float>() == 3) return map_one<float, decltype([](float x) { return x * x * x; })>;
  }
  return float_kernel(fn);
}

MapKernel unary_kernel(ir::UnaryFn fn, DType dtype) {
  if (dtype == DType::Bool && fn == ir::UnaryFn::Not) return map_one<uint8_t, std::logical_not<>>;
  return dtype == DType::F32 ? float_kernel(fn) : nullptr;
}

template <class T>
MapKernel compare_kernel(CompareFn fn) {
  switch (fn) {
    case CompareFn::Equal: return map_two<T, bool, std::equal_to<>>;
    case CompareFn::NotEqual: return map_two<T, bool, std::not_equal_to<>>;
    case CompareFn::Less: return map_two<T, bool, std::less<>>;
    case CompareFn::LessEqual: return map_two<T, bool, std::less_equal<>>;
    case CompareFn::Greater: return map_two<T, bool, std::greater<>>;
    case CompareFn::GreaterEqual: return map_two<T, bool, std::greater_equal<>>;
  }
  return nullptr;
}

MapKernel compare_kernel(CompareFn fn, DType dtype) {
  if (dtype == DType::F32) return compare_kernel<float>(fn);
  if (dtype == DType::I32) return compare_kernel<int32_t>(fn);
  return dtype == DType::I64 ? compare_kernel<int64_t>(fn) : nullptr;
}

template <class From>
MapKernel cast_kernel(DType to) {
  if (to == DType::F32) return map_one<From, decltype([](From x) { return static_cast<float>(x); })>;
  if (to == DType::I32) return map_one<From, decltype([](From x) { return static_cast<int32_t>(x); })>;
  return to == DType::I64 ? map_one<From, decltype([](From x) { return static_cast<int64_t>(x); })> : nullptr;
}

MapKernel cast_kernel(DType from, DType to) {
  if (from == DType::Bool || from == DType::U8) return cast_kernel<uint8_t>(to);
  if (from == DType::I32) return cast_kernel<int32_t>(to);
  return from == DType::I64 ? cast_kernel<int64_t>(to) : nullptr;
}

MapKernel select_kernel(DType dtype) {
  if (dtype == DType::F32) return select<float>;
  if (dtype == DType::I32) return select<int32_t>;
  if (dtype == DType::I64) return select<int64_t>;
  return dtype == DType::Bool ? select<uint8_t> : nullptr;
}

}  // namespace

ir::Value gate_of(const ir::Node& node) {
  const auto is_zero = [](ir::Value x) {
    return x.constant() && x.constant()->size() == 1 && x.constant()->item<float>() == 0;
  };
  if (node.kind() != ir::Kind::Select || node.types[0].dtype != DType::F32) return {};
  const ir::Node& test = *node.inputs[0].node;
  const auto* compare = test.op.get_if<ir::Compare>();
  const bool gates = compare && compare->fn == CompareFn::Greater && test.inputs[0].type() == node.types[0] &&
                     is_zero(test.inputs[1]) && is_zero(node.inputs[2]);
  return gates ? test.inputs[0] : ir::Value{};
}

MapKernel map_kernel(const ir::Node& node) {
  switch (node.kind()) {
    case ir::Kind::Unary: return unary_kernel(node.op.get<ir::Unary>().fn, node.inputs[0].dtype());
    case ir::Kind::Binary: return binary_kernel(node.op.get<ir::Binary>().fn, node.inputs[1]);
    case ir::Kind::Compare: return compare_kernel(node.op.get<ir::Compare>().fn, node.inputs[0].dtype());
    case ir::Kind::Select: return select_kernel(node.types[0].dtype);
    case ir::Kind::Cast: return cast_kernel(node.inputs[0].dtype(), node.types[0].dtype);
    default: return nullptr;
  }
}

}  // namespace thaw::cpu
