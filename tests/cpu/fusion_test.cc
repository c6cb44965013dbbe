// Fusing ops into a layer must not change what they compute, whatever the sizes of their numbers.

#include <array>
#include <cmath>
#include <functional>

#include "backends/cpu/device.h"
#include "cpu/parity.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

using namespace ir;

const Tolerance kExact = {0, 0};

Value floor_of(Value x) { return unary(UnaryFn::Floor, x); }

// Of either sign, and spread evenly over the powers of ten up to `decades` from 1.
Tensor magnitudes(Draw& draw, const Shape& shape, float decades) {
  Tensor numbers = draw.floats(shape, decades);
  for (float& number : numbers.values<float>()) number = std::pow(10.0F, number) * draw.one_of({1, -1});
  return numbers;
}

// Each layer that takes a scale at its store, by the name of its algorithm.
struct Scaled {
  const char* algorithm;
  Shape image, filter;
  int64_t groups = 1;
  bool transposed = false;

  Value of(Value x, const Tensor& weights) const {
    const Conv op{{{1, 1}, {1, 1}, true}, groups};
    if (!transposed) return apply(op, {x, constant(weights)});
    return apply(ConvTranspose{op},
                 {x, constant(weights), indices({image[0], image[1], image[2], filter[2] * groups})});
  }
};
const Scaled kScaled[] = {
    {"gemm", {1, 3, 5, 8}, {1, 1, 8, 21}},
    {"gemm", {1, 1, 7, 9000}, {1, 1, 9000, 70}},
    {"indirect gemm", {1, 5, 5, 6}, {2, 2, 3, 18}, 2},
    {"winograd", {1, 14, 14, 32}, {3, 3, 32, 40}},
    {"depthwise", {1, 6, 6, 19}, {3, 3, 1, 19}, 19},
    {"planar", {1, 4, 90, 2}, {3, 5, 2, 2}},
    {"vector product", {1, 1, 1, 1500}, {1, 1, 1500, 1100}},
    {"transposed gemm", {1, 4, 4, 5}, {2, 3, 9, 5}, 1, true},
    {"transposed depthwise", {1, 4, 4, 9}, {2, 3, 1, 9}, 9, true},
};

TEST_P(Parity, ScalesFromTheEndsOfTheRange) {
  // The sizes of the inputs, the weights and the factor.
  const std::array<float, 3> sizes[] = {{1e30F, 1e-3F, 1e-36F},
                                        {1e30F, 1e-33F, 1e-8F},
                                        {1e-20F, 1e5F, 1e36F},
                                        {1e-20F, 1e-3F, 1e36F},
                                        {1, 1, 0}};
  for (const Scaled& layer : kScaled) {
    Draw draw(1);
    for (const auto& size : sizes) {
      SCOPED_TRACE(size[2]);
      const Tensor weights = draw.floats(layer.filter, size[1]);
      expect_parity({draw.floats(layer.image, size[0])}, [&](const Values& v) {
        const Value y = layer.of(v[0], weights);
        return Values{y * (constant(magnitudes(draw, {y.dim(-1)}, 1)) * size[2])};
      });
    }
    // Without vectors there is no padding for the planar layer to save.
    const bool is_chosen = GetParam() != InstructionSet::Baseline || layer.filter[3] > 2;
    EXPECT_TRUE(ran(layer.algorithm) || !is_chosen) << layer.algorithm;
    EXPECT_FALSE(ran("pointwise") || ran("affine") || ran("reference")) << layer.algorithm;
  }
}

// With one weight for each output, a sum has no order to round in, and shows what the epilogue does.
Value diagonal_product(Value x) {
  const int64_t size = x.dim(-1);
  Tensor weights = Tensor::zeros(DType::F32, {size, size});
  for (int64_t i = 0; i < size; ++i) weights.data<float>()[i * size + i] = i % 2 == 0 ? 0.5F : -0.25F;
  return matmul(x, constant(weights));
}

Value random_arithmetic(Draw& draw, Value y, float decades) {
  for (int64_t count = draw.between(1, 4); count > 0; --count) {
    const Value other = constant(magnitudes(draw, draw.one_of({Shape{}, Shape{y.dim(-1)}}), decades));
    switch (draw.between(0, 4)) {
      case 0: y = y * other; break;
      case 1: y = y / other; break;
      case 2: y = y + other; break;
      case 3: y = y - other; break;
      default: y = draw.weights(y.shape(), 100) + y;
    }
  }
  return y;
}

TEST_P(Parity, RunsOfFactorsOverflowOnlyWhereTheyWouldAlone) {
  for (int seed = 0; seed < 100; ++seed) {
    Draw draw(seed);
    expect_parity({magnitudes(draw, {5, 8}, 3)},
                  [&](const Values& v) {
                    Value y = diagonal_product(v[0]);
                    for (int i = 0; i < 2; ++i) {
                      const double size = draw.one_of({1e-3, 7.0, 1e10, 1e30, 3e38});
                      y = i == 0 || draw.chance(50) ? y * size : y / size;
                    }
                    return Values{y};
                  },
                  {1e-6, 0});
  }
  EXPECT_TRUE(ran("gemm +scale"));
}

TEST_P(Parity, ArithmeticThatFollowsNoRoundedSumIsExact) {
  for (int seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    const int64_t channels = draw.one_of({1, 8, 19, 70});
    Tensor x = magnitudes(draw, {1, 3, draw.one_of({1, 30}), channels}, 3);
    expect_parity(
        {x},
        [&](const Values& v) {
          Value y = v[0];
          if (seed % 4 == 1) y = apply(Pool{ReduceFn::Max, {2, 1}, plain_window()}, {y});
          if (seed % 4 == 2)
            y = matmul(floor_of(y),
                       constant(Tensor::of<float>({channels, 9}, std::vector<float>(channels * 9, 1))));
          return Values{random_arithmetic(draw, y, draw.one_of({1.F, 7.F}))};
        },
        kExact);
  }
  EXPECT_TRUE(ran("affine +bias") && ran("pool +bias") && ran("gemm +bias"));
}

TEST_P(Parity, AQuotientThatIsWholeStaysWhole) {
  const std::vector<float> numbers = {41, 47, 55, 61, 82, 83, 94, 97};
  const Tensor x = Tensor::of<float>({1, 1, 1, 8}, numbers);
  const std::function<Value(Value)> steps[] = {
      floor_of,
      [](Value y) { return cast(reshape(abs(y), indices({8})), DType::I32); },
      [](Value y) { return y >= 0.5; },
      [](Value y) { return binary(BinaryFn::FloorMod, y, scalar(DType::F32, 0.25)); },
  };
  for (const auto& step : steps) {
    for (int layers : {0, 1}) {
      expect_parity(
          {x},
          [&](const Values& v) {
            const Value y = layers == 0 ? v[0] : diagonal_product(v[0] * 4);
            return Values{step(y / constant(Tensor::vector(numbers)))};
          },
          kExact);
    }
  }
}

TEST_P(Parity, AddingAndSubtractingALargeNumberRounds) {
  Draw draw(1);
  for (const Scaled& layer : kScaled) {
    const Tensor weights = draw.floats(layer.filter);
    const Tensor x = draw.floats(layer.image);
    const GraphPtr bare = trace_for({x}, [&](const Values& v) { return Values{layer.of(v[0], weights)}; });
    const GraphPtr rounded = trace_for(
        {x}, [&](const Values& v) { return Values{layer.of(v[0], weights) + 0x1.8p23 - 0x1.8p23}; });
    const Tensor sums = reference::run(*bare, {x})[0],
                 got = make_device(1)->compile(rounded)->run({&x, 1}, nullptr)[0];
    EXPECT_TRUE(std::ranges::all_of(got.values<float>(), [](float y) { return y == std::round(y); }))
        << layer.algorithm;
    EXPECT_TRUE(close(got, sums, {0, 2e-5, Tensor::of(sums.shape(), std::vector<float>(sums.size(), 0.5F))}))
        << layer.algorithm;
  }
}

TEST_P(Parity, BatchNormIsStillOneStep) {
  Draw draw(1);
  expect_parity({draw.floats({1, 6, 6, 8})}, [&](const Values& v) {
    const auto channels = [&] { return draw.weights({16}); };
    const Value y = (convolve(draw, v[0], 1, 16) + channels() - channels()) / (channels() + 2) * channels();
    const Value shifted = y + channels();
    return Values{where(shifted > 0, shifted, shifted * 0.1)};
  });
  EXPECT_TRUE(ran("gemm +scale +bias +activation"));
  EXPECT_FALSE(ran("pointwise") || ran("affine"));
}

TEST_P(Parity, AnInfiniteWeightInATransposedConvolution) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    Shape kernel(draw.one_of({1, 2, 2, 3}));
    for (int64_t& size : kernel) size = draw.between(1, 3);
    Conv forward{random_window(draw, kernel), draw.one_of({1, 1, 3})};
    if (seed % 2 == 0) std::ranges::fill(forward.window.strides, 1);
    const int64_t in = draw.one_of({1, 5}), out = draw.one_of({1, 4}) * forward.groups;
    const Shape image = random_image(draw, kernel, forward.window, in * forward.groups, 4);
    const Tensor gradient = draw.floats(output_of(image, kernel, forward.window, out));
    Tensor filter = draw.floats(with_channels(kernel, in, out));
    filter.data<float>()[draw.between(0, filter.size() - 1)] = draw.one_of({INFINITY, -INFINITY, NAN});
    for (bool is_constant : {true, false}) {
      expect_parity({gradient, filter}, [&](const Values& v) {
        const Value y =
            apply(ConvTranspose{forward}, {v[0], is_constant ? constant(filter) : v[1], indices(image)});
        return Values{y + draw.weights({y.dim(-1)})};
      });
    }
  }
  EXPECT_FALSE(ran("reference"));
}

}  // namespace
}  // namespace thaw::cpu
