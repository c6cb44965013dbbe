// Layers of bytes give exactly what their definitions do.

#include <cmath>

#include "backends/cpu/simd/kernels.h"
#include "base/convert.h"
#include "cpu/parity.h"
#include "ir/quantization.h"
#include "passes/passes.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

using namespace ir;

Tensor random_bytes(Draw& draw, DType dtype, const Shape& shape) {
  return convert(convert(draw.floats(shape, 1e4), DType::I32), dtype);
}

int64_t random_zero(Draw& draw, DType dtype) {
  const auto [low, high] = range_of(dtype);
  return draw.one_of({low, low + 128, draw.between(low, high)});
}

// Powers of two make ties, and the extremes take other paths.
double random_factor(Draw& draw, double typical) {
  if (draw.chance(4)) return draw.one_of({0.0, 1e-11, 3e-9, 0.5, 0.7, 1.5, 1e7});
  return draw.chance(30) ? std::exp2(std::round(std::log2(typical)))
                         : typical * static_cast<double>(draw.between(50, 150)) / 100;
}

Requantization random_requantization(Draw& draw, DType dtype, int64_t factors, double typical) {
  Requantization how{{}, Rounding::Twice, dtype, random_zero(draw, dtype), range_of(dtype)};
  const bool is_tame = draw.chance(60);
  while (std::ssize(how.factors) < factors) {
    const double factor = random_factor(draw, typical);
    if (!is_tame || factor < 0.5) how.factors.push_back(factor);
  }
  if (draw.chance(40)) how.range = {how.zero, draw.between(how.zero, how.range.high)};
  return how;
}

// `zero` is the input's, and becomes the result's.
Value random_layer(Draw& draw, const Op& op, Value x, int64_t& zero, const Shape& filter,
                   Rounding rounding = Rounding::Twice) {
  const DType dtype = x.dtype();
  const int64_t channels = filter.back(), depth = element_count(filter) / channels;
  Requantization how =
      random_requantization(draw, dtype, draw.one_of({int64_t{1}, channels}), 0.01 / std::sqrt(depth));
  how.rounding = rounding;
  const Value bias = cast(draw.weights({channels}, draw.chance(10) ? 2e9 : 1e4), DType::I32);
  const int64_t weight_zero = draw.chance(60) ? range_of(dtype).low + 128 : random_zero(draw, dtype);
  return quantized_layer({op, op.kind() == Kind::Conv ? std::vector{0, 1, 2} : std::vector{0}}, x,
                         scalar(dtype, static_cast<double>(std::exchange(zero, how.zero))),
                         constant(random_bytes(draw, dtype, filter)),
                         scalar(dtype, static_cast<double>(weight_zero)), draw.chance(10) ? index(0) : bias,
                         how);
}

Value random_sum(Draw& draw, Value a, Value b) {
  Term terms[] = {{a, random_zero(draw, a.dtype()), 20, 0.5}, {b, random_zero(draw, a.dtype()), 20, 0.5}};
  terms[draw.between(0, 1)].factor = draw.one_of({0.5, 0.25, 0.3712, 1e-7});
  if (draw.chance(30)) terms[1].factor *= -1;
  return quantized_sum(terms[0], terms[1], random_requantization(draw, a.dtype(), 1, 0x1p-20));
}

Value padded_with(Value image, int64_t fill) {
  return pad(image, constant(Tensor::of({4, 2}, Shape{0, 0, 1, 2, 2, 1, 0, 0})),
             scalar(image.dtype(), static_cast<double>(fill)));
}

TEST_P(Parity, QuantizedConvolutions) {
  for (int seed = 0; seed < 200; ++seed) {
    Draw draw(seed);
    const Shape kernel = draw.one_of({Shape{1, 1}, Shape{3, 3}, Shape{3, 3}, Shape{5, 5}, Shape{1, 7}});
    const Window window = random_window(draw, kernel);
    const int64_t in = draw.one_of({1, 3, 17, 70}), groups = draw.one_of({int64_t{1}, in});
    const int64_t out = groups == 1 ? draw.one_of({1, 24, 70}) : groups * draw.one_of({1, 1, 1, 2});
    const DType dtype = draw.one_of({DType::I8, DType::U8});
    expect_parity(
        {random_bytes(draw, dtype, random_image(draw, kernel, window, in, 9))}, [&](const Values& v) {
          int64_t zero = random_zero(draw, dtype);
          const Value x = draw.chance(30) ? padded_with(v[0], draw.one_of({zero, zero, int64_t{5}})) : v[0];
          return Values{
              random_layer(draw, Conv{window, groups}, x, zero, with_channels(kernel, in / groups, out))};
        });
  }
  EXPECT_TRUE(ran("quantised gemm in int16") && ran("quantised depthwise"));
  EXPECT_EQ(ran("gemm in int8"), has_products_in(Arithmetic::Int8));
  EXPECT_EQ(ran("depthwise in int8"),
            has_products_in(Arithmetic::Int8) && GetParam() == InstructionSet::Avx512);
}

TEST_P(Parity, QuantizedDenseLayers) {
  for (int seed = 0; seed < 30; ++seed) {
    Draw draw(seed);
    const int64_t in = draw.one_of({1, 30, 1101}), out = draw.one_of({5, 130});
    const DType dtype = draw.one_of({DType::I8, DType::U8});
    const Shape shape = draw.one_of({Shape{1, in}, Shape{13, in}, Shape{2, 3, 2, in}});
    expect_parity({random_bytes(draw, dtype, shape)}, [&](const Values& v) {
      int64_t zero = random_zero(draw, dtype);
      return Values{random_layer(draw, MatMul{}, v[0], zero, {in, out},
                                 draw.one_of({Rounding::Double, Rounding::Twice}))};
    });
  }
  EXPECT_TRUE(ran("quantised gemm"));
}

// Against the product of the differences, since the split of a computed zero point is in the definition too.
TEST_P(Parity, IntegerLayersTakeAnyZeroPoint) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const Shape kernel = draw.one_of({Shape{1, 1}, Shape{3, 3}, Shape{2, 5}});
    const Window window = random_window(draw, kernel);
    const int64_t in = draw.one_of({1, 17, 70}), out = draw.one_of({5, 70});
    const bool is_dense = draw.chance(30);
    const auto product = is_dense ? ir::Product{MatMul{}, {0}} : ir::Product{Conv{window}, {0, 1, 2}};
    const auto bytes = [&](const Shape& shape) {
      return random_bytes(draw, draw.one_of({DType::I8, DType::U8}), shape);
    };
    const Tensor x = bytes(random_image(draw, kernel, window, in, 9)),
                 weights = bytes(is_dense ? Shape{in, out} : with_channels(kernel, in, out)),
                 zeros = convert(draw.floats({x.dim(0), 1, 1, 1}, 400), DType::I32);
    const GraphPtr graph = trace_for({x, zeros}, [&](const Values& v) {
      const Value x_zero = draw.chance(50) ? v[1] : index(draw.between(-200, 300)),
                  weight_zero = index(random_zero(draw, weights.dtype()));
      const auto centred = [](Value y, Value zero) { return cast(y, DType::I32) - cast(zero, DType::I32); };
      return Values{integer_layer(product, v[0], x_zero, constant(weights), weight_zero),
                    ir::apply(product.op, {centred(v[0], x_zero), centred(constant(weights), weight_zero)})};
    });
    expect_parity(graph, {x, zeros});
    const std::vector<Tensor> results = reference::run(*graph, {x, zeros});
    EXPECT_EQ(to_integers(results[0]), to_integers(results[1])) << seed;
  }
  EXPECT_TRUE(ran("quantised gemm"));
}

TEST_P(Parity, QuantizedSums) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const DType dtype = draw.one_of({DType::I8, DType::U8});
    const Shape shape = draw.one_of({Shape{7}, Shape{1, 9, 11, 21}, Shape{3, 700}});
    const Shape other = draw.chance(30) ? Shape{shape.back()} : shape;
    expect_parity({random_bytes(draw, dtype, shape), random_bytes(draw, dtype, other)}, [&](const Values& v) {
      const Value first = draw.chance(50) ? random_sum(draw, v[0], v[1]) : random_sum(draw, v[1], v[0]);
      return Values{concat({random_sum(draw, first, first), random_sum(draw, v[0], first)}, -1)};
    });
  }
  EXPECT_TRUE(ran("quantised sum"));
}

TEST_P(Parity, QuantizedProductsAndTables) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const DType dtype = draw.one_of({DType::I8, DType::U8});
    const Shape shape = {2, 5, 5, draw.one_of({1, 5, 70})};
    const Shape other = draw.one_of({shape, Shape{2, 1, 1, shape[3]}, Shape{shape[3]}, Shape{5, shape[3]},
                                     Shape{1, 5, 1, shape[3]}, Shape{2, 5, 5, 1}, Shape{}});
    expect_parity({random_bytes(draw, dtype, shape), random_bytes(draw, dtype, other)}, [&](const Values& v) {
      const auto changed = [&](Value x) { return look_up(x, constant(random_bytes(draw, dtype, {256}))); };
      const int first = draw.chance(50);
      const Value a = changed(v[first]), b = changed(v[1 - first]);
      const int64_t a_zero = random_zero(draw, dtype), b_zero = random_zero(draw, dtype);
      return Values{
          changed(quantized_product(a, a_zero, b, b_zero, random_requantization(draw, dtype, 1, 0.01)))};
    });
  }
  EXPECT_TRUE(ran("quantised product") && ran("quantised table"));
}

TEST_P(Parity, FunctionsOfOneQuantizedTensorBecomeOneTable) {
  for (int seed = 0; seed < 10; ++seed) {
    Draw draw(seed);
    const DType dtype = draw.one_of({DType::I8, DType::U8});
    const std::vector arguments = {random_bytes(draw, dtype, seed % 3 == 0 ? Shape{} : Shape{30, 70})};
    const GraphPtr graph = trace_for(arguments, [&](const Values& v) {
      const auto changed = [&](Value x) { return look_up(x, constant(random_bytes(draw, dtype, {256}))); };
      const Value product =
          quantized_product(v[0], 3, changed(v[0]), 7, random_requantization(draw, dtype, 1, 0.01));
      return Values{
          changed(random_sum(draw, constant(random_bytes(draw, dtype, Shape(v[0].rank(), 1))), product))};
    });
    const GraphPtr merged =
        passes::specialize(*graph, std::vector{type_of(arguments[0])}, reference::folding());
    EXPECT_TRUE(close(reference::run(*merged, arguments)[0], reference::run(*graph, arguments)[0], {}));
    expect_parity(merged, arguments);
  }
  EXPECT_TRUE(ran("table") && !ran("sum") && !ran("product") && !ran(">"));
}

TEST_P(Parity, QuantizedPools) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const Shape kernel = draw.one_of({Shape{2, 2}, Shape{3, 3}, Shape{7, 6}});
    const Pool pool{draw.one_of({ReduceFn::Max, ReduceFn::Mean}), kernel, random_window(draw, kernel, false)};
    const DType dtype = draw.one_of({DType::I8, DType::U8});
    const Shape shape = random_image(draw, kernel, pool.window, draw.one_of({3, 40}), 9);
    expect_parity({random_bytes(draw, dtype, shape)}, [&](const Values& v) {
      const Value x = draw.chance(40) ? padded_with(v[0], random_zero(draw, dtype)) : v[0];
      return Values{quantized_pool(pool, x, random_requantization(draw, dtype, 1, 0.1).range)};
    });
  }
  EXPECT_TRUE(ran("quantised pool"));
}

TEST_P(Parity, QuantizedLayersRunInChains) {
  Draw draw(1);
  thread_counts_ = {1, 2};
  Window window = plain_window();
  window.same = true;
  expect_parity({random_bytes(draw, DType::I8, {1, 130, 130, 4})}, [&](const Values& v) {
    int64_t zero = 3;
    const Value wide = random_layer(draw, Conv{window}, v[0], zero, {1, 1, 4, 64});
    const Value filtered = random_layer(draw, Conv{window, 64}, wide, zero, {1, 3, 1, 64});
    return Values{random_sum(draw, v[0], random_layer(draw, Conv{window}, filtered, zero, {1, 1, 64, 4}))};
  });
  EXPECT_TRUE(ran("> quantised depthwise >"));
}

}  // namespace
}  // namespace thaw::cpu
