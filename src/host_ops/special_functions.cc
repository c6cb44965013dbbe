#include "host_ops/special_functions.h"

#include <unsupported/Eigen/SpecialFunctions>

#include "base/convert.h"

namespace thaw::host_ops {
namespace {

namespace eigen = Eigen::numext;

double inverse_normal(double p) { return p < 0 || p > 1 ? NAN : eigen::ndtri(p); }

// A parameter of zero puts all the mass at one end.
double incomplete_beta(double a, double b, double x) {
  if (std::min(a, b) == 0 && a + b > 0 && x >= 0 && x <= 1) return a == 0 ? 1 : 0;
  return eigen::betainc(a, b, x);
}

double inverse_erf(double x) {
  // Forming (1 + x) / 2 would round a small x away. There, two terms of the series are exact.
  if (std::abs(x) < 1e-4) return x / M_2_SQRTPI * (1 + M_PI / 12 * x * x);
  return std::copysign(inverse_normal((1 - std::abs(x)) / 2) * M_SQRT1_2, x);
}

// Eigen casts the power to an integer, which may overflow, to learn what is plain here: that it is even.
bool is_pole_of_huge_power(double power, double q) { return power >= 0x1p53 && q <= 0 && q == std::floor(q); }

double evaluate(SpecialFunction function, double a, double b, double c) {
  using enum SpecialFunction;
  switch (function) {
    case LogGamma: return eigen::lgamma(a);
    case Digamma: return a == 0 ? -1 / a : eigen::digamma(a);
    case InverseErf: return inverse_erf(a);
    case InverseNormal: return inverse_normal(a);
    case BesselI0: return eigen::bessel_i0(a);
    case BesselI0Scaled: return eigen::bessel_i0e(a);
    case BesselI1: return eigen::bessel_i1(a);
    case BesselI1Scaled: return eigen::bessel_i1e(a);
    case BesselJ0: return eigen::bessel_j0(a);
    case BesselJ1: return eigen::bessel_j1(a);
    case BesselK0: return eigen::bessel_k0(a);
    case BesselK0Scaled: return eigen::bessel_k0e(a);
    case BesselK1: return eigen::bessel_k1(a);
    case BesselK1Scaled: return eigen::bessel_k1e(a);
    case BesselY0: return eigen::bessel_y0(a);
    case BesselY1: return eigen::bessel_y1(a);
    case LowerGamma: return eigen::igamma(a, b);
    case UpperGamma: return eigen::igammac(a, b);
    case Polygamma: return is_pole_of_huge_power(a, b) ? INFINITY : eigen::polygamma(a, b);
    case Zeta: return is_pole_of_huge_power(a, b) ? INFINITY : eigen::zeta(a, b);
    case IncompleteBeta: return incomplete_beta(a, b, c);
  }
  return NAN;
}

// Whole vectors only, so that an element's result does not depend on its place.
constexpr int64_t kBlock = 256;
using Floats = Eigen::Array<float, kBlock, 1>;
using BlockFunction = void (*)(Floats&);

// Null unless Eigen has the function for vectors of float32, as TensorFlow uses it.
BlockFunction for_floats(SpecialFunction function) {
  using enum SpecialFunction;
  switch (function) {
    case BesselI0: return [](Floats& x) { x = bessel_i0(x); };
    case BesselI0Scaled: return [](Floats& x) { x = bessel_i0e(x); };
    case BesselI1: return [](Floats& x) { x = bessel_i1(x); };
    case BesselI1Scaled: return [](Floats& x) { x = bessel_i1e(x); };
    case BesselK0: return [](Floats& x) { x = bessel_k0(x); };
    case BesselK0Scaled: return [](Floats& x) { x = bessel_k0e(x); };
    case BesselK1: return [](Floats& x) { x = bessel_k1(x); };
    case BesselK1Scaled: return [](Floats& x) { x = bessel_k1e(x); };
    default: return nullptr;
  }
}

Tensor evaluate_in_blocks(BlockFunction function, const Tensor& x) {
  Tensor results(x.dtype(), x.shape());
  const auto size = static_cast<int64_t>(size_of(x.dtype()));
  for_each_range(x.size(), 20, [&](int64_t first, int64_t end) {
    Floats block = Floats::Ones();
    for (; first < end; first += kBlock) {
      const int64_t count = std::min(kBlock, end - first);
      convert_elements(x.dtype(), x.bytes() + first * size, DType::F32, block.data(), count);
      function(block);
      convert_elements(DType::F32, block.data(), x.dtype(), results.bytes() + first * size, count);
    }
  });
  return results;
}

}  // namespace

Tensor evaluate(SpecialFunction function, std::span<const Tensor> operands) {
  const Tensor& first = operands[0];
  if (const BlockFunction quick = for_floats(function); quick && first.dtype() != DType::F64)
    return evaluate_in_blocks(quick, first);
  Tensor doubles[3];
  const double* arguments[3];
  for (size_t i = 0; i < std::size(arguments); ++i) {
    doubles[i] = i < operands.size() ? convert(operands[i], DType::F64) : doubles[0];
    expect_shape(doubles[i], first.shape(), "each operand");
    arguments[i] = doubles[i].data<double>();
  }
  Tensor results(DType::F64, first.shape());
  double* const result = results.data<double>();
  constexpr double kCycles = 100;
  for_each_range(results.size(), kCycles, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) result[i] = evaluate(function, arguments[0][i], arguments[1][i], arguments[2][i]);
  });
  return convert(results, first.dtype());
}

}  // namespace thaw::host_ops
