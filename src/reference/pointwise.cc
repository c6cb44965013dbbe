// The pointwise ops, for every element type.

#include <bit>
#include <cmath>
#include <utility>

#include "base/complex.h"
#include "base/convert.h"
#include "base/error.h"
#include "base/memory_limit.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

using ir::BinaryFn;
using ir::CompareFn;
using ir::UnaryFn;
using Complex = std::complex<double>;

// Integers add and multiply as unsigned ones, which wrap around.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}

template <class Visitor>
void with_number_type(DType working, Visitor visit) {
  switch (working) {
    case DType::I32: return visit(int32_t{});
    case DType::I64: return visit(int64_t{});
    case DType::U64: return visit(uint64_t{});
    case DType::F32: return visit(float{});
    case DType::F64: return visit(double{});
    default: return visit(Complex{});
  }
}

template <class T>
using Function = T (*)(T);

template <class T>
Function<T> integer_function(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::Neg: return [](T x) -> T { return -wrapping(x); };
    case UnaryFn::Abs: return [](T x) -> T { return std::cmp_less(x, 0) ? -wrapping(x) : x; };
    case UnaryFn::Sign: return [](T x) -> T { return x > 0 ? 1 : x == 0 ? 0 : -1; };
    case UnaryFn::Not: return [](T x) -> T { return ~x; };
    default: return [](T x) { return x; };  // Rounding.
  }
}

template <class T>
Function<T> analytic_function(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::Neg: return [](T x) { return -x; };
    case UnaryFn::Abs: return [](T x) -> T { return std::abs(x); };
    case UnaryFn::Sqrt: return [](T x) { return std::sqrt(x); };
    case UnaryFn::Rsqrt: return [](T x) { return T(1) / std::sqrt(x); };
    case UnaryFn::Exp: return [](T x) { return std::exp(x); };
    case UnaryFn::Log: return [](T x) { return std::log(x); };
    case UnaryFn::Sigmoid: return [](T x) { return T(1) / (T(1) + std::exp(-x)); };
    case UnaryFn::Sin: return [](T x) { return std::sin(x); };
    case UnaryFn::Cos: return [](T x) { return std::cos(x); };
    case UnaryFn::Tan: return [](T x) { return std::tan(x); };
    case UnaryFn::Asin: return [](T x) { return std::asin(x); };
    case UnaryFn::Acos: return [](T x) { return std::acos(x); };
    case UnaryFn::Atan: return [](T x) { return std::atan(x); };
    case UnaryFn::Sinh: return [](T x) { return std::sinh(x); };
    case UnaryFn::Cosh: return [](T x) { return std::cosh(x); };
    case UnaryFn::Tanh: return [](T x) { return std::tanh(x); };
    case UnaryFn::Asinh: return [](T x) { return std::asinh(x); };
    case UnaryFn::Acosh: return [](T x) { return std::acosh(x); };
    default: return [](T x) { return std::atanh(x); };
  }
}

template <class T>
Function<T> float_function(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::Sign: return [](T x) -> T { return std::isnan(x) ? x : T((x > 0) - (x < 0)); };
    case UnaryFn::Floor: return [](T x) { return std::floor(x); };
    case UnaryFn::Ceil: return [](T x) { return std::ceil(x); };
    case UnaryFn::Round: return [](T x) { return std::nearbyint(x); };
    case UnaryFn::Expm1: return [](T x) { return std::expm1(x); };
    case UnaryFn::Log1p: return [](T x) { return std::log1p(x); };
    case UnaryFn::Erf: return [](T x) { return std::erf(x); };
    case UnaryFn::Erfc: return [](T x) { return std::erfc(x); };
    case UnaryFn::Softplus: return [](T x) { return std::max(x, T(0)) + std::log1p(std::exp(-std::abs(x))); };
    default: return analytic_function<T>(fn);
  }
}

Function<Complex> complex_function(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::Sign: return [](Complex x) { return x == 0.0 ? Complex() : x / std::abs(x); };
    case UnaryFn::Expm1:  // Near zero, subtracting 1 would cancel every digit.
      return [](Complex x) {
        return std::abs(x) < 1 ? 2.0 * std::sinh(x / 2.0) * std::exp(x / 2.0) : std::exp(x) - 1.0;
      };
    case UnaryFn::Log1p:
      return
          [](Complex x) { return std::abs(x) < 0.5 ? 2.0 * std::atanh(x / (x + 2.0)) : std::log(x + 1.0); };
    default: return analytic_function<Complex>(fn);
  }
}

template <class T, class Result = T, class Combine>
void zip(const BinaryRun& run, Combine combine) {
  const auto *a = static_cast<const T*>(run.a), *b = static_cast<const T*>(run.b);
  auto* out = static_cast<Result*>(run.out);
  const int64_t count = run.count, a_step = run.a_step, b_step = run.b_step;
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<Result>(combine(a[i * a_step], b[i * b_step]));
}

// The quotient and the remainder, rounded towards zero or towards minus infinity.
template <class T>
std::pair<T, T> divide(T a, T b, bool floors) {
  if (b == 0) fail("integer division by zero");
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return {-wrapping(a), 0};  // The lowest integer would trap.
    if (floors && a % b != 0 && (a < 0) != (b < 0)) return {a / b - 1, a % b + b};
  }
  return {a / b, a % b};
}

template <class T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) fail("integers cannot be raised to negative powers");
  auto result = wrapping(T(1));
  for (auto factor = wrapping(base); exponent > 0; exponent >>= 1, factor *= factor) {
    if (exponent & 1) result *= factor;
  }
  return result;
}

template <class T>
void run_integers(BinaryFn fn, const BinaryRun& run) {
  const bool floors = fn == BinaryFn::FloorDiv || fn == BinaryFn::FloorMod;
  const T last_bit = static_cast<T>(8 * size_of(run.dtype) - 1);
  switch (fn) {
    case BinaryFn::Div:
    case BinaryFn::FloorDiv: return zip<T>(run, [=](T a, T b) { return divide(a, b, floors).first; });
    case BinaryFn::Mod:
    case BinaryFn::FloorMod: return zip<T>(run, [=](T a, T b) { return divide(a, b, floors).second; });
    case BinaryFn::Pow: return zip<T>(run, integer_power<T>);
    case BinaryFn::Min: return zip<T>(run, [](T a, T b) { return std::min(a, b); });
    case BinaryFn::Max: return zip<T>(run, [](T a, T b) { return std::max(a, b); });
    case BinaryFn::And: return zip<T>(run, [](T a, T b) { return a & b; });
    case BinaryFn::Or: return zip<T>(run, [](T a, T b) { return a | b; });
    case BinaryFn::Xor: return zip<T>(run, [](T a, T b) { return a ^ b; });
    case BinaryFn::ShiftLeft:
      return zip<T>(run, [=](T a, T b) { return wrapping(a) << std::clamp<T>(b, 0, last_bit); });
    default: return zip<T>(run, [=](T a, T b) { return a >> std::clamp<T>(b, 0, last_bit); });
  }
}

template <class T>
void run_floats(BinaryFn fn, const BinaryRun& run) {
  switch (fn) {
    case BinaryFn::Div: return zip<T>(run, [](T a, T b) { return a / b; });
    case BinaryFn::FloorDiv: return zip<T>(run, [](T a, T b) { return std::floor(a / b); });
    case BinaryFn::Mod: return zip<T>(run, [](T a, T b) { return std::fmod(a, b); });
    case BinaryFn::FloorMod:
      return zip<T>(run, [](T a, T b) {
        const T rest = std::fmod(a, b);
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
      });
    case BinaryFn::Pow: return zip<T>(run, [](T a, T b) { return std::pow(a, b); });
    case BinaryFn::Min: return zip<T>(run, [](T a, T b) { return b < a || std::isnan(b) ? b : a; });
    case BinaryFn::Max: return zip<T>(run, [](T a, T b) { return b > a || std::isnan(b) ? b : a; });
    default: return zip<T>(run, [](T a, T b) { return std::atan2(a, b); });
  }
}

template <class T>
void compare_as(CompareFn fn, BinaryRun run) {
  if (fn == CompareFn::Equal || fn == CompareFn::NotEqual) {
    return zip<T, bool>(
        run, [wanted = fn == CompareFn::Equal](const T& a, const T& b) { return (a == b) == wanted; });
  }
  if constexpr (!std::is_same_v<T, Complex>) {
    if (fn == CompareFn::Greater || fn == CompareFn::GreaterEqual) {
      std::swap(run.a, run.b);
      std::swap(run.a_step, run.b_step);
    }
    if (fn == CompareFn::Less || fn == CompareFn::Greater) return zip<T, bool>(run, std::less<T>());
    zip<T, bool>(run, std::less_equal<T>());
  }
}

// Brings both operands to the working type and, unless they have one element, to the result's shape.
void run_broadcast(const Tensor& a, const Tensor& b, Tensor& result,
                   FunctionRef<void(const BinaryRun&)> run) {
  const auto prepare = [&](const Tensor& operand) {
    const Tensor working = convert(operand, working_type(operand.dtype()));
    return working.size() == 1 ? working : broadcast(working, result.shape());
  };
  const Tensor x = prepare(a), y = prepare(b);
  run({a.dtype(), result.size(), x.bytes(), x.size() != 1, y.bytes(), y.size() != 1, result.bytes()});
}

}  // namespace

DType working_type(DType dtype) {
  if (dtype == DType::U32) return DType::I64;
  if (is_complex(dtype)) return DType::C128;
  if (size_of(dtype) < 4) return is_float(dtype) ? DType::F32 : DType::I32;
  return dtype;
}

void run_binary(BinaryFn fn, const BinaryRun& run) {
  if (run.dtype == DType::String) {
    return zip<std::string>(run, [](const std::string& a, const std::string& b) {
      claim_memory(static_cast<double>(a.size() + b.size()));
      return a + b;
    });
  }
  with_number_type(working_type(run.dtype), [&]<class T>(T) {
    if (fn == BinaryFn::Add) return zip<T>(run, [](T a, T b) { return wrapping(a) + wrapping(b); });
    if (fn == BinaryFn::Sub) return zip<T>(run, [](T a, T b) { return wrapping(a) - wrapping(b); });
    if (fn == BinaryFn::Mul) return zip<T>(run, [](T a, T b) { return wrapping(a) * wrapping(b); });
    if constexpr (std::is_integral_v<T>) {
      run_integers<T>(fn, run);
    } else if constexpr (std::is_floating_point_v<T>) {
      run_floats<T>(fn, run);
    } else if (fn == BinaryFn::Div) {
      zip<T>(run, std::divides<T>());
    } else {
      zip<T>(run, [](T a, T b) { return b == 0.0 ? T(1) : std::pow(a, b); });
    }
  });
}

void run_comparison(CompareFn fn, const BinaryRun& run) {
  if (run.dtype == DType::String) return compare_as<std::string>(fn, run);
  with_number_type(working_type(run.dtype), [&]<class T>(T) { compare_as<T>(fn, run); });
}

void run_unary(UnaryFn fn, DType dtype, int64_t count, const void* in, void* out) {
  with_number_type(working_type(dtype), [&]<class T>(T) {
    const auto map = [&](auto function) {
      std::transform(static_cast<const T*>(in), static_cast<const T*>(in) + count, static_cast<T*>(out),
                     function);
    };
    if constexpr (std::is_floating_point_v<T>) {
      map(float_function<T>(fn));
    } else if constexpr (!std::is_integral_v<T>) {
      map(complex_function(fn));
    } else if (dtype == DType::Bool) {
      map(std::logical_not<T>());
    } else if (fn == UnaryFn::Popcount) {
      // Widening may have added sign bits, which the shift drops.
      map([unused = 64 - 8 * size_of(dtype)](T x) {
        return std::popcount(static_cast<uint64_t>(x) << unused);
      });
    } else {
      map(integer_function<T>(fn));
    }
  });
}

Tensor unary(UnaryFn fn, const Tensor& x) {
  const Tensor in = convert(x, working_type(x.dtype()));
  Tensor result(in.dtype(), in.shape());
  run_unary(fn, x.dtype(), in.size(), in.bytes(), result.bytes());
  return convert(result, x.dtype());
}

Tensor binary(BinaryFn fn, const Tensor& a, const Tensor& b, const Shape& shape) {
  Tensor result(working_type(a.dtype()), shape);
  run_broadcast(a, b, result, [fn](const BinaryRun& run) { run_binary(fn, run); });
  return convert(result, a.dtype());
}

Tensor compare(CompareFn fn, const Tensor& a, const Tensor& b, const Shape& shape) {
  Tensor result(DType::Bool, shape);
  run_broadcast(a, b, result, [fn](const BinaryRun& run) { run_comparison(fn, run); });
  return result;
}

Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false, const Shape& shape) {
  if (condition.size() == 1) return broadcast(condition.item<bool>() ? if_true : if_false, shape);
  const Tensor mask = broadcast(condition, shape), chosen = broadcast(if_true, shape);
  Tensor result = writable(broadcast(if_false, shape));
  const bool *first = mask.data<bool>(), *last = first + mask.size();
  for (const bool* begin = std::find(first, last, true); begin != last;) {
    const bool* end = std::find(begin, last, false);
    copy_run(end - begin, chosen, begin - first, result, begin - first);
    begin = std::find(end, last, true);
  }
  return result;
}

}  // namespace thaw::reference
