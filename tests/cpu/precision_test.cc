// Products in bfloat16 and int8. Where the processor lacks them, the same bounds hold for float32.

#include <cmath>

#include "backends/cpu/device.h"
#include "backends/cpu/simd/kernels.h"
#include "base/convert.h"
#include "cpu/parity.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

using namespace ir;

Tensor rounded_to_bfloat16(const Tensor& x) { return convert(convert(x, DType::BF16), DType::F32); }

// Operands that bfloat16 holds exactly leave only the rounding of float32 sums.
TEST_P(Parity, BFloat16LayersLoseOnlyTheirOperandsLowBits) {
  precision_ = Precision::BFloat16;
  for (int seed = 0; seed < 24; ++seed) {
    Draw draw(seed);
    const Shape kernel = draw.one_of({Shape{1, 1}, Shape{3, 3}, Shape{2, 5}});
    const Window window = random_window(draw, kernel);
    const int64_t in = element_count(kernel) > 1 ? draw.one_of({3, 17, 130}) : draw.one_of({25, 64, 1101}),
                  out = draw.one_of({24, 70});
    Tensor x = rounded_to_bfloat16(draw.floats(random_image(draw, kernel, window, in, 5)));
    if (draw.chance(30)) x.data<float>()[draw.between(0, x.size() - 1)] = draw.one_of({NAN, INFINITY});
    const auto weights = [&](const Shape& shape) {
      return constant(rounded_to_bfloat16(draw.floats(shape)));
    };
    expect_parity({x}, [&](const Values& v) {
      return Values{
          maximum(apply(Conv{window}, {v[0], weights(with_channels(kernel, in, out))}) + draw.weights({out}),
                  0),
          matmul(v[0], weights({out, in}), {false, true})};
    });
  }
  EXPECT_EQ(ran("indirect gemm in bf16"), has_products_in(Arithmetic::BFloat16));
}

TEST_P(Parity, ModelsInBFloat16UseItsKernelsUnasked) {
  Draw draw(0);
  const auto numbers = [&](const Shape& shape) { return convert(draw.floats(shape), DType::BF16); };
  expect_parity({numbers({20, 64})},
                [&](const Values& v) { return Values{matmul(v[0], constant(numbers({64, 48})))}; }, {0x1p-7});
  EXPECT_EQ(ran("in bf16"), has_products_in(Arithmetic::BFloat16));
}

TEST_P(Parity, Int8ProductsScaleEachRowAndColumnByItself) {
  precision_ = Precision::Int8;
  for (int seed = 0; seed < 20; ++seed) {
    Draw draw(seed);
    const int64_t rows = draw.one_of({1, 7, 110}), depth = draw.one_of({25, 64, 301}),
                  columns = draw.one_of({24, 100});
    Tensor x = draw.floats({rows, depth}), weights = draw.floats({depth, columns}),
           allowed(DType::F32, {rows, columns});
    const auto size_of = [](int64_t i) { return std::pow(10.0F, static_cast<float>(i % 7 - 3)); };
    for (int64_t i = 0; i < x.size(); ++i) x.data<float>()[i] *= i / depth == 2 ? 0 : size_of(i / depth);
    for (int64_t i = 0; i < weights.size(); ++i) weights.data<float>()[i] *= size_of(i % columns);
    if (rows > 1) x.data<float>()[depth + seed] = NAN;
    // Six deviations of a sum of roundings, each of up to 1/255 of the range of one operand times the other.
    for (int64_t i = 0; i < allowed.size(); ++i)
      allowed.data<float>()[i] = i / columns == 2 ? 0
                                                  : 0.012F * std::sqrt(static_cast<float>(depth)) *
                                                        size_of(i / columns) * size_of(i % columns);
    expect_parity({x},
                  [&](const Values& v) {
                    const Value right = constant(weights);
                    return Values{seed % 2 == 0 ? matmul(v[0], right)
                                                : matmul(v[0], transpose(right, {1, 0}), {false, true})};
                  },
                  {0, 0, allowed});
  }
  EXPECT_EQ(ran("in int8"), has_products_in(Arithmetic::Int8));
  EXPECT_EQ(ran("in int8") || ran("in int16"),
            has_products_in(Arithmetic::Int8) || has_products_in(Arithmetic::Int16));
}

TEST_P(Parity, Int8ProductsOfHugeInputsStayFinite) {
  precision_ = Precision::Int8;
  Draw draw(0);
  expect_parity({draw.floats({3, 256}, 1e36F)},
                [&](const Values& v) { return Values{matmul(v[0], draw.weights({256, 24}, 0.02F))}; },
                {0, 0.02});
}

TEST_P(Parity, WeightsThatCountStayExactAtAnyPrecision) {
  for (const Precision precision : {Precision::BFloat16, Precision::Int8}) {
    precision_ = precision;
    Draw draw(0);
    const auto whole = [&](const Shape& shape) {
      return convert(convert(draw.floats(shape, 400), DType::I32), DType::F32);
    };
    expect_parity({whole({9, 64})},
                  [&](const Values& v) { return Values{matmul(v[0], constant(whole({64, 64})))}; }, {0, 0});
  }
}

}  // namespace
}  // namespace thaw::cpu
