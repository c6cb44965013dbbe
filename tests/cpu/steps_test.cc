#include <cmath>
#include <numeric>

#include "backends/cpu/device.h"
#include "cpu/parity.h"
#include "ir/composites.h"
#include "thaw/error.h"

namespace thaw::cpu {
namespace {

using namespace ir;

Shape random_shape(Draw& draw, int64_t rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = draw.one_of({1, 2, 3, 7});
  if (rank > 0) shape[draw.between(0, rank - 1)] = draw.one_of({5, 33, 150, 700});
  return shape;
}

Shape broadcastable(Draw& draw, Shape shape) {
  shape.erase(shape.begin(), shape.begin() + draw.between(0, std::ssize(shape)) / 2);
  for (int64_t& size : shape) size = draw.chance(35) ? 1 : size;
  return shape;
}

TEST_P(Parity, ElementaryFunctions) {
  std::vector<float> values = {0,      -0.0F, NAN,   INFINITY, -INFINITY, 1e-30F, 1e30F,
                               -1e30F, 88.7F, 88.8F, -87,      0.625F,    1};
  for (int i = -3000; i < 3000; ++i) values.push_back(static_cast<float>(i) * 0.00437F);
  for (int i = -86; i < 88; ++i) values.push_back(static_cast<float>(i) + 0.37F);
  for (UnaryFn fn : {UnaryFn::Neg, UnaryFn::Abs, UnaryFn::Floor, UnaryFn::Sqrt, UnaryFn::Rsqrt, UnaryFn::Exp,
                     UnaryFn::Log, UnaryFn::Erf, UnaryFn::Sigmoid, UnaryFn::Tanh}) {
    expect_parity({Tensor::vector(values)}, [&](const Values& v) { return Values{unary(fn, v[0])}; },
                  {6e-7, 0});
  }
  expect_parity({Tensor::vector(values)}, [&](const Values& v) { return Values{v[0] * sigmoid(v[0])}; },
                {6e-7, 0});
  // Without FMA, the rounding of x * x is not corrected for.
  expect_parity({Tensor::vector(values)}, [&](const Values& v) { return Values{unary(UnaryFn::Erfc, v[0])}; },
                {5e-6, 0});
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, BroadcastArithmetic) {
  for (int seed = 0; seed < 150; ++seed) {
    Draw draw(seed);
    const Shape shape = random_shape(draw, draw.between(0, 4));
    std::vector<Tensor> arguments;
    for (int i = 0; i < 3; ++i) arguments.push_back(draw.floats(broadcastable(draw, shape)));
    arguments[seed % 3].data<float>()[0] = NAN;
    expect_parity(arguments, [&](const Values& v) {
      const Value mixed = minimum(v[0] * v[1], v[2]) - maximum(v[1], v[0]) / 3;
      const Value count = cast(v[0] > v[2], DType::I32) * 7 - cast(~(v[1] <= 0) & (v[0] < 0.5), DType::I32);
      return Values{where(count >= 1, mixed, cast(count, DType::F32)), count,
                    binary(BinaryFn::Pow, v[2], scalar(DType::F32, 3))};
    });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, ArithmeticReadsSlicesInPlace) {
  for (int seed = 0; seed < 30; ++seed) {
    Draw draw(seed);
    const int64_t rows = draw.one_of({2, 40}), width = draw.one_of({3, 32, 200, 1100});
    expect_parity(
        {draw.floats({2, rows + 1, 2 * width})},
        [&](const Values& v) {
          const auto part = [&](int64_t row, int64_t column, int64_t height) {
            return slice(v[0], indices({0, row, column}), indices({2, height, width}));
          };
          return Values{part(0, 0, rows) * part(1, width, rows) - part(draw.between(0, rows), 1, 1)};
        },
        {0, 0});
  }
  EXPECT_FALSE(ran("copy"));
}

TEST_P(Parity, RunsOfScalarOpsRoundAsEachWouldAlone) {
  thread_counts_ = {1};
  for (int seed = 0; seed < 300; ++seed) {
    Draw draw(seed);
    Tensor x = draw.floats({70}, 8);
    std::ranges::copy(std::array{NAN, INFINITY, -INFINITY, 0.0F, 3e38F}, x.data<float>());
    expect_parity({x, draw.floats({70})},
                  [&](const Values& v) {
                    using enum BinaryFn;
                    Value y = v[0];
                    for (int64_t ops = draw.between(2, 7); ops > 0; --ops) {
                      const Value number = scalar(DType::F32, draw.one_of({-3.0, 0.0, 0.1, 0.7, 6.0}));
                      const Value other = draw.chance(75) ? number : draw.one_of({v[0], v[1], y});
                      const BinaryFn fn = draw.one_of({Add, Sub, Mul, Mul, Min, Max});
                      y = draw.chance(15)   ? -y
                          : draw.chance(15) ? y / 6
                          : draw.chance(70) ? binary(fn, y, other)
                                            : binary(fn, other, y);
                    }
                    return Values{y};
                  },
                  {0, 0});
  }
}

TEST_P(Parity, ReductionsAndSoftmax) {
  for (int seed = 0; seed < 120; ++seed) {
    Draw draw(seed);
    const int rank = static_cast<int>(draw.between(1, 4));
    Tensor x = draw.floats(seed == 0 ? Shape(rank, 11) : random_shape(draw, rank), 20);
    if (draw.chance(30)) x.data<float>()[draw.between(0, x.size() - 1)] = draw.one_of({NAN, -INFINITY});
    const int first = static_cast<int>(draw.between(0, rank - 1));
    std::vector<int> axes(draw.between(1, rank - first));
    std::iota(axes.begin(), axes.end(), first);
    expect_parity({x}, [&](const Values& v) {
      return Values{reduce(ReduceFn::Sum, abs(v[0]), axes),
                    reduce(ReduceFn::Mean, abs(v[0]), axes, true),
                    reduce(ReduceFn::Max, v[0], axes),
                    reduce(ReduceFn::Min, v[0], axes),
                    softmax(v[0]),
                    log_softmax(v[0])};
    });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, Resampling) {
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    const Resample how{static_cast<Resample::Method>(seed % 2), static_cast<Resample::Grid>(seed % 3)};
    const Shape image = {draw.between(1, 2), draw.between(1, 20), draw.between(1, 20),
                         draw.one_of({1, 3, 19})};
    expect_parity({draw.floats(image)},
                  [&](const Values& v) {
                    return Values{apply(how, {v[0], indices({draw.between(1, 45), draw.between(1, 45)})})};
                  },
                  {0, 0});
  }
  EXPECT_TRUE(ran("bilinear") && ran("nearest"));
}

TEST_P(Parity, Movement) {
  for (int seed = 0; seed < 100; ++seed) {
    Draw draw(seed);
    const int rank = static_cast<int>(draw.between(1, 4));
    const Shape shape = random_shape(draw, rank);
    std::vector<int> order(rank);
    std::iota(order.begin(), order.end(), 0);
    Shape starts, sizes, steps, paddings;
    const auto mode = static_cast<Pad::Mode>(seed % 3);
    for (int axis = 0; axis < rank; ++axis) {
      std::swap(order[axis], order[draw.between(0, axis)]);
      steps.push_back(draw.one_of({1, 1, 1, 2, -1}));
      starts.push_back(draw.chance(50) ? 0 : draw.between(0, shape[axis] - 1));
      const int64_t room =
          steps[axis] < 0 ? starts[axis] + 1 : ceil_div(shape[axis] - starts[axis], steps[axis]);
      sizes.push_back(draw.one_of({int64_t{1}, room, room}));
      const int64_t most = std::min<int64_t>(2, shape[axis] - (mode == Pad::Mode::Reflect));
      paddings.insert(paddings.end(), {draw.between(0, most), draw.between(0, most)});
    }
    const DType dtype = draw.one_of({DType::I8, DType::F16, DType::F32, DType::F32, DType::I64});
    const int axis = static_cast<int>(draw.between(0, rank - 1));
    const Tensor positions = Tensor::of<int32_t>({3}, {0, static_cast<int32_t>(shape[axis]) - 1, 0});
    expect_parity({draw.floats(shape, 100), Tensor::vector(starts), positions},
                  [&](const Values& v) {
                    const Value x = cast(v[0], dtype);
                    const Value part = slice(x, indices(starts), indices(sizes), steps);
                    Shape wider = shape;
                    for (int64_t& size : wider) size = size == 1 ? 3 : size;
                    return Values{transpose(x, order),
                                  part,
                                  slice(x, v[1], indices(sizes), steps),
                                  apply(UpdateSlice{steps}, {x, reverse(part, 0), v[1]}),
                                  concat({x, gather(x, v[2], axis), x}, axis),
                                  pad(x, constant(Tensor::of({rank, 2}, paddings)), scalar(dtype, 5), mode),
                                  broadcast(x, indices(wider))};
                  },
                  {0, 0});
  }
  EXPECT_TRUE(ran("copy") && ran("update") && ran("gather"));
}

TEST(Cpu, KernelsRefuseBadIndices) {
  const std::vector<Tensor> arguments = {Tensor::zeros(DType::F32, {4, 2}), Tensor::vector<int64_t>({4, 0})};
  const auto device = make_device(1);
  const auto expect_error = [&](Body body) {
    EXPECT_THROW(device->compile(trace_for(arguments, body))->run(arguments, nullptr), Error);
  };
  expect_error([](const Values& v) { return Values{gather(v[0], v[1])}; });
  expect_error([](const Values& v) { return Values{slice(v[0], v[1], indices({1, 2}))}; });
  expect_error([](const Values& v) { return Values{slice(v[0], -v[1], indices({1, 2}))}; });
  expect_error([](const Values& v) {
    check(v[1] > 0, "positive");
    return Values{v[0]};
  });
}

}  // namespace
}  // namespace thaw::cpu
