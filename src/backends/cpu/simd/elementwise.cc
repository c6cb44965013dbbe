// Functions of float32 elements, and reductions of their rows and columns.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace thaw::cpu::HWY_NAMESPACE {
namespace {

using ir::BinaryFn;
using ir::ReduceFn;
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
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(compute<kFn>(lanes.load(static_cast<const float*>(a) + i)), static_cast<float*>(out) + i);
  });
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
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(swish(lanes.load(static_cast<const float*>(a) + i)), static_cast<float*>(out) + i);
  });
}

void map_gate(const void* a, const void* b, const void* /*c*/, void* out, int64_t count) {
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(
        gated(lanes.load(static_cast<const float*>(b) + i), lanes.load(static_cast<const float*>(a) + i)),
        static_cast<float*>(out) + i);
  });
}

constexpr float identity(BinaryFn fn) {
  if (fn == BinaryFn::Add) return 0;
  return fn == BinaryFn::Max ? -kInfinity : kInfinity;
}

// Long reductions are halved recursively, so that a sum's rounding error grows only logarithmically.
constexpr int64_t kLongestChain = 64;

template <BinaryFn kFn>
V fold_row(const float* x, int64_t count) {
  if (count > kLongestChain * kLanes) {
    const int64_t half = count / 2 / kLanes * kLanes;
    return compute<kFn>(fold_row<kFn>(x, half), fold_row<kFn>(x + half, count - half));
  }
  const V nothing = splat(identity(kFn));
  V even = nothing, odd = nothing;
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = compute<kFn>(even, hn::LoadU(d, x + i));
    odd = compute<kFn>(odd, hn::LoadU(d, x + i + kLanes));
  }
  for (; i < count; i += kLanes) {
    const Part lanes(count - i);
    even = compute<kFn>(even, hn::IfThenElse(lanes.mask(), lanes.load(x + i), nothing));
  }
  return compute<kFn>(even, odd);
}

template <BinaryFn kFn>
float reduce_row(const float* x, int64_t count) {
  const V lanes = fold_row<kFn>(x, count);
  if (kFn == BinaryFn::Add || !hn::AllTrue(d, hn::Eq(lanes, lanes)))
    return hn::GetLane(hn::SumOfLanes(d, lanes));
  return hn::GetLane(kFn == BinaryFn::Max ? hn::MaxOfLanes(d, lanes) : hn::MinOfLanes(d, lanes));
}

void reduce_rows(ReduceFn fn, const float* x, int64_t rows, int64_t columns, float* out) {
  for (int64_t row = 0; row < rows; ++row, x += columns) {
    if (fn == ReduceFn::Max) {
      out[row] = reduce_row<BinaryFn::Max>(x, columns);
    } else if (fn == ReduceFn::Min) {
      out[row] = reduce_row<BinaryFn::Min>(x, columns);
    } else {
      out[row] =
          reduce_row<BinaryFn::Add>(x, columns) / (fn == ReduceFn::Mean ? static_cast<float>(columns) : 1);
    }
  }
}

template <BinaryFn kFn>
void fold_columns(const float* x, int64_t rows, int64_t stride, int64_t columns, float* out) {
  if (rows > kLongestChain) {
    float rest[kMaxReducedColumns];
    fold_columns<kFn>(x, rows / 2, stride, columns, out);
    fold_columns<kFn>(x + rows / 2 * stride, rows - rows / 2, stride, columns, rest);
    return map<kFn>(out, rest, nullptr, out, columns);
  }
  for_each_vector(columns, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    V sum = splat(identity(kFn));
    for (int64_t row = 0; row < rows; ++row) sum = compute<kFn>(sum, lanes.load(x + row * stride + i));
    lanes.store(sum, out + i);
  });
}

void reduce_columns(ReduceFn fn, const float* x, int64_t rows, int64_t stride, int64_t columns, float* out) {
  if (fn == ReduceFn::Max) return fold_columns<BinaryFn::Max>(x, rows, stride, columns, out);
  if (fn == ReduceFn::Min) return fold_columns<BinaryFn::Min>(x, rows, stride, columns, out);
  fold_columns<BinaryFn::Add>(x, rows, stride, columns, out);
  if (fn != ReduceFn::Mean) return;
  for_each_vector(columns, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(hn::Div(lanes.load(out + i), splat(static_cast<float>(rows))), out + i);
  });
}

void softmax(const float* x, int64_t count, bool logarithm, float* out) {
  const float largest = reduce_row<BinaryFn::Max>(x, count);
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(exp(hn::Sub(lanes.load(x + i), splat(largest))), out + i);
  });
  const float sum = reduce_row<BinaryFn::Add>(out, count);
  const float norm = logarithm ? std::log(sum) : 1 / sum;
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    lanes.store(logarithm ? hn::Sub(hn::Sub(lanes.load(x + i), splat(largest)), splat(norm))
                          : hn::Mul(lanes.load(out + i), splat(norm)),
                out + i);
  });
}

void interpolate(const float* a, const float* b, float weight, int64_t count, float* out) {
  for_each_vector(count, [=](auto lanes, int64_t i) THAW_INLINE_LAMBDA {
    const V from = lanes.load(a + i);
    lanes.store(hn::Add(from, hn::Mul(hn::Sub(lanes.load(b + i), from), splat(weight))), out + i);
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

MapKernel get_gate() { return map_gate; }
MapKernel get_swish() { return map_swish; }
RowKernels get_rows() { return {reduce_rows, reduce_columns, softmax, interpolate}; }

}  // namespace thaw::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace thaw::cpu {

MapKernel float_kernel(ir::UnaryFn fn) { return THAW_DISPATCH(get_unary)(fn); }
MapKernel float_kernel(ir::BinaryFn fn) { return THAW_DISPATCH(get_binary)(fn); }
MapKernel gate_kernel() { return THAW_DISPATCH(get_gate)(); }
MapKernel swish_kernel() { return THAW_DISPATCH(get_swish)(); }
RowKernels row_kernels() { return THAW_DISPATCH(get_rows)(); }

}  // namespace thaw::cpu
#endif
