// The functions of float32 elements that networks are made of.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/maps.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

using ir::BinaryFn;
using ir::UnaryFn;

template <UnaryFn kFn>
HWY_INLINE V compute(V x) {
  if constexpr (kFn == UnaryFn::Neg) return hn::Neg(x);
  if constexpr (kFn == UnaryFn::Abs) return hn::Abs(x);
  if constexpr (kFn == UnaryFn::Floor) return hn::Floor(x);
  if constexpr (kFn == UnaryFn::Sqrt) return hn::Sqrt(x);
  if constexpr (kFn == UnaryFn::Rsqrt) return hn::Div(splat(1), hn::Sqrt(x));
  if constexpr (kFn == UnaryFn::Exp) return exp(x);
  if constexpr (kFn == UnaryFn::Log) return log(x);
  if constexpr (kFn == UnaryFn::Erf) return erf(x);
  if constexpr (kFn == UnaryFn::Erfc) return erfc(x);
  if constexpr (kFn == UnaryFn::Sigmoid) return sigmoid(x);
  if constexpr (kFn == UnaryFn::Softplus) return softplus(x);
  if constexpr (kFn == UnaryFn::Tanh) return tanh(x);
}

template <BinaryFn kFn>
HWY_INLINE V compute(V a, V b) {
  if constexpr (kFn == BinaryFn::Add) return hn::Add(a, b);
  if constexpr (kFn == BinaryFn::Sub) return hn::Sub(a, b);
  if constexpr (kFn == BinaryFn::Mul) return hn::Mul(a, b);
  if constexpr (kFn == BinaryFn::Div) return hn::Div(a, b);
  if constexpr (kFn == BinaryFn::Min) return minimum(a, b);
  if constexpr (kFn == BinaryFn::Max) return maximum(a, b);
}

template <UnaryFn kFn>
void map(const void* a, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  map_interleaved(static_cast<const float*>(a), count, static_cast<float*>(out),
                  [](V x) THAW_INLINE_LAMBDA { return compute<kFn>(x); });
}

template <BinaryFn kFn>
void map(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(compute<kFn>(lanes.load(static_cast<const float*>(a) + i),
                             lanes.load(static_cast<const float*>(b) + i)),
                static_cast<float*>(out) + i);
  });
}

void map_swish(const void* a, const void* /*b*/, const void* /*c*/, void* out, int64_t count) {
  map_interleaved(static_cast<const float*>(a), count, static_cast<float*>(out),
                  [](V x) THAW_INLINE_LAMBDA { return swish(x); });
}

template <BinaryFn kLast, BinaryFn... kWithB>
void map_scalar_ops(const void* a, const void* b, const void* c, void* out, int64_t count) {
  const auto& ops = *static_cast<const ScalarOps*>(c);
  const V factor = splat(ops.factor), term = splat(ops.term), low = splat(ops.low), high = splat(ops.high);
  const V last = splat(ops.last);
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    V x = hn::Add(hn::Mul(lanes.load(static_cast<const float*>(a) + i), factor), term);
    x = compute<kLast>(at_most(at_least(x, low), high), last);
    ((x = compute<kWithB>(x, lanes.load(static_cast<const float*>(b) + i))), ...);
    lanes.store(x, static_cast<float*>(out) + i);
  });
}

template <BinaryFn kLast>
MapKernel find_scalar_ops(std::optional<BinaryFn> with_b) {
  if (!with_b) return map_scalar_ops<kLast>;
  return with_b == BinaryFn::Add ? map_scalar_ops<kLast, BinaryFn::Add>
                                 : map_scalar_ops<kLast, BinaryFn::Mul>;
}

void map_gate(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(
        gated(lanes.load(static_cast<const float*>(b) + i), lanes.load(static_cast<const float*>(a) + i)),
        static_cast<float*>(out) + i);
  });
}

}  // namespace

MapKernel get_unary(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::Neg: return map<UnaryFn::Neg>;
    case UnaryFn::Abs: return map<UnaryFn::Abs>;
    case UnaryFn::Floor: return map<UnaryFn::Floor>;
    case UnaryFn::Sqrt: return map<UnaryFn::Sqrt>;
    case UnaryFn::Rsqrt: return map<UnaryFn::Rsqrt>;
    case UnaryFn::Exp: return map<UnaryFn::Exp>;
    case UnaryFn::Log: return map<UnaryFn::Log>;
    case UnaryFn::Erf: return map<UnaryFn::Erf>;
    case UnaryFn::Erfc: return map<UnaryFn::Erfc>;
    case UnaryFn::Sigmoid: return map<UnaryFn::Sigmoid>;
    case UnaryFn::Softplus: return map<UnaryFn::Softplus>;
    case UnaryFn::Tanh: return map<UnaryFn::Tanh>;
    default: return nullptr;
  }
}

MapKernel get_binary(BinaryFn fn) {
  switch (fn) {
    case BinaryFn::Add: return map<BinaryFn::Add>;
    case BinaryFn::Sub: return map<BinaryFn::Sub>;
    case BinaryFn::Mul: return map<BinaryFn::Mul>;
    case BinaryFn::Div: return map<BinaryFn::Div>;
    case BinaryFn::Min: return map<BinaryFn::Min>;
    case BinaryFn::Max: return map<BinaryFn::Max>;
    default: return nullptr;
  }
}

MapKernel get_scalar_ops(bool divides, std::optional<BinaryFn> with_b) {
  return divides ? find_scalar_ops<BinaryFn::Div>(with_b) : find_scalar_ops<BinaryFn::Mul>(with_b);
}

MapKernel get_gate() { return map_gate; }
MapKernel get_swish() { return map_swish; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

MapKernel float_kernel(ir::UnaryFn fn) { return THAW_DISPATCH(get_unary)(fn); }
MapKernel float_kernel(ir::BinaryFn fn) { return THAW_DISPATCH(get_binary)(fn); }
MapKernel scalar_ops_kernel(bool divides, std::optional<ir::BinaryFn> with_b) {
  return THAW_DISPATCH(get_scalar_ops)(divides, with_b);
}
MapKernel gate_kernel() { return THAW_DISPATCH(get_gate)(); }
MapKernel swish_kernel() { return THAW_DISPATCH(get_swish)(); }

}  // namespace thaw::cpu
#endif
