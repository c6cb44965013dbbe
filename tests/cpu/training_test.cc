// The kernels whose weights are computed, as they are in training.

#include "ir/training.h"

#include <cmath>
#include <functional>

#include "backends/cpu/device.h"
#include "cpu/parity.h"
#include "ir/lstm.h"
#include "reference/interpreter.h"

namespace thaw::cpu {
namespace {

using namespace ir;

Tensor with_zeros(Tensor x, float share) {
  for (float& value : x.values<float>()) value = std::abs(value) < share ? 0 : value;
  return x;
}

void poison(Draw& draw, Tensor& x) {
  x.data<float>()[draw.between(0, x.size() - 1)] = draw.one_of({NAN, INFINITY, -INFINITY});
}

// Appends the operands of computed_epilogue.
std::vector<Tensor> with_epilogue(Draw& draw, std::vector<Tensor> arguments, const Shape& result) {
  arguments.insert(arguments.end(), {draw.floats({result.back()}), draw.floats(result), draw.floats(result)});
  return arguments;
}

Values computed_epilogue(Draw& draw, Value y, const Values& v) {
  if (draw.chance(50)) y = y + v[2];
  if (draw.chance(30)) y = v[3] + y;
  if (draw.chance(40)) y = maximum(y, 0);
  return {draw.chance(40) ? where(v[4] > 0, y, 0) : y};
}

TEST_P(Parity, ProductOfComputedMatrices) {
  const Shape sizes[] = {{37, 45, 261}, {70, 130, 300}, {530, 33, 257}, {9, 2100, 20},
                         {110, 410, 7}, {3, 5, 700},    {1, 1, 1},      {200, 17, 66}};
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    const Shape& size = sizes[seed % std::size(sizes)];
    const int64_t m = size[0], k = size[1], n = size[2];
    const MatMul how{draw.chance(50), draw.chance(50)};
    Tensor a = with_zeros(draw.floats(how.transpose_a ? Shape{k, m} : Shape{m, k}),
                          draw.one_of({0.F, .7F, .9F, 2.F}));
    Tensor b = draw.floats(how.transpose_b ? Shape{n, k} : Shape{k, n});
    // A zero times an infinity is NaN, even where zeros are skipped.
    if (draw.chance(25)) poison(draw, b);
    if (draw.chance(25)) poison(draw, a);
    expect_parity(with_epilogue(draw, {a, b}, {m, n}),
                  [&](const Values& v) { return computed_epilogue(draw, matmul(v[0], v[1], how), v); });
  }
  EXPECT_TRUE(ran("sparse") && ran("+bias") && ran("+residual") && ran("+gate"));
  EXPECT_FALSE(ran("reference") || ran("pointwise"));
}

TEST_P(Parity, ProductsWithRowsOfZeros) {
  constexpr int64_t kTokens = 141, kWidth = 131, kColumns = 133;
  for (int seed = 0; seed < 8; ++seed) {
    Draw draw(seed);
    const bool is_of_kernel = seed % 2 == 1;
    Tensor gradients = draw.floats({kTokens, is_of_kernel ? kColumns : kWidth});
    Tensor other = draw.floats(is_of_kernel ? Shape{kTokens, kWidth} : Shape{kWidth, kColumns});
    for (int64_t token = 0; token < kTokens; ++token) {
      // Some rows only start with zeros.
      const int64_t zeros = draw.chance(seed < 2 ? 100 : 60) ? gradients.dim(1) : draw.one_of({0, 130});
      std::fill_n(gradients.data<float>() + token * gradients.dim(1), zeros, 0.0F);
    }
    if (seed >= 6) poison(draw, other);
    expect_parity(with_epilogue(draw, {gradients, other}, {is_of_kernel ? kWidth : kTokens, kColumns}),
                  [&](const Values& v) {
                    return computed_epilogue(
                        draw, is_of_kernel ? matmul(v[1], v[0], {.transpose_a = true}) : matmul(v[0], v[1]),
                        v);
                  });
  }
}

TEST_P(Parity, GateAfterUnflattening) {
  Draw draw(1);
  expect_parity({draw.floats({5, 9}), draw.floats({9, 60}), draw.floats({5, 3, 20})}, [](const Values& v) {
    return Values{where(v[2] > 0, reshape(matmul(v[0], v[1]), shape_of(v[2])), 0)};
  });
  EXPECT_TRUE(ran("+gate"));
}

struct Convolution {
  Conv op;
  Shape image, filter, result;
};

// Every third is one that Winograd's transforms fit, and every fifth is depthwise.
Convolution random_convolution(Draw& draw, int seed) {
  const Shape fitting[] = {{3, 3}, {3, 3}, {5, 5}, {1, 3}, {7, 1}};
  const bool wide = seed % 3 == 0, depthwise = !wide && seed % 5 == 0;
  const Shape kernel = wide ? fitting[seed / 3 % 5] : Shape{draw.between(1, 4), draw.between(1, 4)};
  Conv op{random_window(draw, kernel, seed % 2 == 0), wide ? 1 : depthwise ? 19 : draw.one_of({1, 1, 2})};
  if (wide || draw.chance(40)) op.window.strides = {1, 1};
  const int64_t in = wide ? draw.one_of({24, 70}) : depthwise ? 1 : draw.one_of({1, 3, 18});
  const int64_t out = (wide ? draw.one_of({32, 67}) : depthwise ? 1 : draw.one_of({1, 8, 35})) * op.groups;
  Shape image = random_image(draw, kernel, op.window, in * op.groups, 6);
  for (int axis : {1, 2}) image[axis] += wide ? 8 : 0;
  return {op, image, with_channels(kernel, in, out), output_of(image, kernel, op.window, out)};
}

TEST_P(Parity, ConvolutionAndItsGradients) {
  for (int seed = 0; seed < 45; ++seed) {
    Draw draw(seed);
    const Convolution c = random_convolution(draw, seed);
    Tensor x = draw.floats(c.image), filter = draw.floats(c.filter, 0.1F), dy = draw.floats(c.result);
    if (draw.chance(20)) poison(draw, x);
    expect_parity(with_epilogue(draw, {x, filter}, c.result),
                  [&](const Values& v) { return computed_epilogue(draw, apply(c.op, {v[0], v[1]}), v); });
    expect_parity(with_epilogue(draw, {dy, filter}, c.image), [&](const Values& v) {
      return computed_epilogue(draw, apply(ConvTranspose{c.op}, {v[0], v[1], indices(c.image)}), v);
    });
    expect_parity({x, dy}, [&](const Values& v) {
      return Values{apply(ConvFilterGrad{c.op}, {v[0], v[1], indices(c.filter)})};
    });
  }
  for (const char* name :
       {"winograd F", "winograd outer", "depthwise", "transposed gemm", "transposed depthwise", "+gate"})
    EXPECT_TRUE(ran(name)) << name;
  EXPECT_FALSE(ran("reference"));
}

// Of (x, filter, dy).
Values with_gradients(const Conv& op, const Values& v) {
  return {apply(op, {v[0], v[1]}), apply(ConvTranspose{op}, {v[2], v[1], shape_of(v[0])}),
          apply(ConvFilterGrad{op}, {v[0], v[2], shape_of(v[1])})};
}

TEST_P(Parity, WindowsFarBeyondTheImage) {
  constexpr int64_t kVast = int64_t{1} << 59;
  const std::pair<Shape, Window> windows[] = {
      {{3, 3}, {{1, 1}, {30000, 7}, true}},
      {{1, 3}, {{1, 1}, {kVast, 1}, true}},
      {{3, 1}, {{1, 1}, {1, kVast}, true}},
      {{3, 3}, {{1, 1}, {1, 1}, false, {7, 0}, {0, 9}}},
      {{3, 3}, {{60000, 1}, {1, 1}, true}},
      {{2, 2}, {{4, 9}, {5, 3}, false, {6, 1}, {8, 4}}},
      {{1, 1}, {{1, 1}, {1, 1}, false, {2, 0}, {0, 1}}},
      {{11, 13}, {{1, 1}, {1, 1}, true}},
  };
  Draw draw(1);
  for (const auto& [kernel, window] : windows) {
    for (const auto& [channels, groups] : {std::pair<int64_t, int64_t>{1, 1}, {20, 20}, {24, 1}}) {
      const Conv op{window, groups};
      const Shape image{2, 5, 6, channels};
      expect_parity({draw.floats(image), draw.floats(with_channels(kernel, channels / groups, channels)),
                     draw.floats(output_of(image, kernel, window, channels))},
                    [&](const Values& v) { return with_gradients(op, v); });
    }
  }
}

TEST_P(Parity, PoolsFarBeyondTheImage) {
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    const Shape size{draw.one_of({2, 9, 60001}), draw.one_of({3, 14, 60000})};
    Window window = random_window(draw, size, /*dilate=*/false);
    window.same |= std::ranges::max(size) > 100;
    for (int axis : {0, 1}) window.pad_after[axis] = size[axis] - 1;
    const Pool pool{draw.one_of({ReduceFn::Max, ReduceFn::Mean, ReduceFn::Sum}), size, window};
    const Shape image{2, draw.between(1, 6), draw.between(1, 6), 3};
    expect_parity({draw.floats(image), draw.floats(output_of(image, size, window, 3))},
                  [&](const Values& v) { return Values{apply(pool, {v[0]}), ir::apply(PoolGrad{pool}, v)}; });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, WorkIsCutForManyThreads) {
  thread_counts_ = {16};
  Draw draw(1);
  for (const Shape& size : {Shape{5, 6500, 20}, Shape{131, 90, 270}, Shape{1, 900, 700}}) {
    const Shape result{size[0], size[2]};
    for (float zeros : {0.F, .8F}) {
      const Tensor a = with_zeros(draw.floats({size[1], size[0]}), zeros);
      expect_parity(with_epilogue(draw, {a, draw.floats({size[1], size[2]})}, result), [](const Values& v) {
        return Values{where(v[4] > 0, matmul(v[0], v[1], {.transpose_a = true}) + v[2] + v[3], 0)};
      });
    }
  }
  for (const Shape& filter : {Shape{3, 3, 40, 40}, Shape{2, 2, 40, 40}, Shape{3, 3, 1, 40}}) {
    const Conv op{{{1, 1}, {1, 1}, true}, 40 / filter[2]};
    expect_parity({draw.floats({3, 13, 14, 40}), draw.floats(filter), draw.floats({3, 13, 14, 40})},
                  [&](const Values& v) { return with_gradients(op, v); });
  }
  expect_parity({draw.floats({9, 21, 256}), draw.floats({64, 256}, 0.3F)},
                [](const Values& v) { return Values{lstm(v[0], v[1])}; });
}

// One value, dead afterwards and so free to be overwritten, is every operand of a step.
TEST_P(Parity, OperandsThatAreOneValue) {
  const Conv conv{{{1, 1}, {1, 1}, true}};
  const auto matrix = [](Value x) { return reshape(x, indices({72, 72})); };
  const std::function<Value(Value)> uses[] = {
      [&](Value x) { return where(x > 0, matmul(x, x) + x, 0); },
      [&](Value x) { return matmul(matrix(x), matrix(x), {true, true}) + take(matrix(x), 0, 3); },
      [&](Value x) {
        const Value product = matmul(matrix(x), matrix(x));
        return product + reduce(ReduceFn::Max, matrix(x), {0});
      },
      [&](Value x) {
        const Value product = matmul(x, x), gate = matmul(x, x, {.transpose_b = true});
        return where(gate > 0, product, 0);
      },
      [&](Value x) { return where(x > 0, apply(conv, {x, x}) + x, 0); },
      [&](Value x) { return apply(ConvTranspose{conv}, {x, x, shape_of(x)}) + x; },
      [&](Value x) { return apply(ConvFilterGrad{conv}, {x, x, shape_of(x)}); },
      [&](Value x) { return apply(PoolGrad{{ReduceFn::Max, {2, 2}, conv.window}}, {x, x}); },
      [&](Value x) { return adam({x, x, abs(x)}, x, scalar(DType::F32, 0.1), {}).weights; },
      [&](Value x) { return lstm(reshape(x, indices({4, 9, 144})), reshape(x, indices({36, 144}))); },
  };
  for (const auto& use : uses) {
    expect_parity({Draw(1).floats({3, 3, 24, 24}, 0.3F)},
                  [&](const Values& v) { return Values{-use(-v[0])}; });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, ComputedFilterThatCountsIsExact) {
  Draw draw(1);
  const auto bits = [&](const Shape& shape) {
    Tensor x = draw.floats(shape);
    for (float& value : x.values<float>()) value = value > 0 ? 1 : 0;
    return x;
  };
  expect_parity({bits({1, 16, 16, 48}), bits({3, 3, 48, 48})},
                [](const Values& v) { return Values{ir::apply(Conv{plain_window()}, v)}; }, {0, 0});
  EXPECT_TRUE(ran("winograd"));
}

TEST_P(Parity, PoolGradient) {
  for (int seed = 0; seed < 30; ++seed) {
    Draw draw(seed);
    const Shape size{draw.between(1, 3), draw.between(1, 3)};
    const Pool pool{draw.one_of({ReduceFn::Max, ReduceFn::Max, ReduceFn::Mean, ReduceFn::Sum}), size,
                    random_window(draw, size, /*dilate=*/false)};
    const Shape image = random_image(draw, size, pool.window, draw.one_of({1, 21}), 7);
    // The zeros are ties.
    expect_parity(
        {with_zeros(draw.floats(image), 0.5F), draw.floats(output_of(image, size, pool.window, image[3]))},
        [&](const Values& v) { return Values{ir::apply(PoolGrad{pool}, v)}; });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, AdamAndDropout) {
  for (int64_t size : {1, 37, 40001}) {
    Draw draw(1);
    const auto word = [](uint32_t value) { return Tensor::scalar(value); };
    expect_parity({draw.floats({size}), draw.floats({size}), draw.floats({size}), draw.floats({size}),
                   Tensor::scalar(0.01F), word(0x9e3779b9), word(0xfffffff0)},
                  [](const Values& v) {
                    const Value gradient = dropout(where(v[0] > 0, v[3], 0), v[5], v[6], 0.3);
                    const AdamState next = adam({v[0], v[1], abs(v[2])}, gradient, v[4], {});
                    return Values{next.weights, next.mean, next.mean_square, gradient};
                  });
  }
  EXPECT_TRUE(ran("adam") && ran("dropout"));
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, LstmAndItsGradient) {
  for (const Shape& size : {Shape{1, 1, 1}, Shape{4, 7, 19}, Shape{5, 26, 64}}) {
    Draw draw(1);
    const int64_t steps = size[0], count = size[1], units = size[2];
    expect_parity(
        {draw.floats({steps, count, 4 * units}), draw.floats({units, 4 * units}, 0.3F), draw.floats(size)},
        [](const Values& v) {
          const Node& forward = *lstm(v[0] * 2, v[1]).node;
          return Values{forward.result(),
                        lstm_gradient(v[2], forward.result(1), forward.result(2), v[1]) * 2};
        });
  }
  EXPECT_TRUE(ran("lstm gradient"));
  EXPECT_FALSE(ran("reference"));
}

// Its parts are updated in place, swapped, left alone, taken from the input, and held as a tensor.
TEST_P(Parity, IterationKeepsItsState) {
  Draw draw(1);
  std::vector<Tensor> expected(8);
  for (Tensor& part : expected) part = draw.floats({40, 40});
  const GraphPtr graph = trace_for(expected, [](const Values& v) {
    const AdamState next = adam({v[0], v[1], abs(v[2])}, matmul(v[7], v[0]), scalar(DType::F32, 0.1), {});
    return Values{next.weights, next.mean, next.mean_square + cumulative_sum(v[6], 0), v[4], v[3],
                  v[5],         v[7]};
  });
  expected.pop_back();
  const auto device = make_device(3);
  const auto iteration = device->compile_stateful(graph, expected);
  for (int step = 0; step < 4; ++step) {
    if (step == 2) iteration->write(5, expected[5] = draw.floats({40, 40}));
    Tensor input = draw.floats({40, 40});
    expected.push_back(input.clone());
    expected = reference::run(*graph, expected);
    iteration->step({&input, 1}, nullptr);
    std::ranges::fill(input.values<float>(), NAN);
    for (size_t part = 0; part < expected.size(); ++part)
      ASSERT_TRUE(close(iteration->read(part), expected[part], {})) << "step " << step << ", part " << part;
  }
}

}  // namespace
}  // namespace thaw::cpu
