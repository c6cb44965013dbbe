// The kernels that serve every numeric type.

#include <cmath>
#include <numeric>

#include "backends/cpu/device.h"
#include "base/convert.h"
#include "cpu/parity.h"
#include "ir/composites.h"
#include "ir/state.h"
#include "reference/interpreter.h"
#include "support/errors.h"

namespace thaw::cpu {
namespace {

using namespace ir;

constexpr DType kFloats[] = {DType::F16, DType::BF16, DType::F32, DType::F64};
constexpr DType kIntegers[] = {DType::I8,  DType::U8,  DType::I16, DType::U16,
                               DType::I32, DType::U32, DType::I64, DType::U64};

// A few units in the last place.
double rounding_of(DType dtype) {
  return dtype == DType::F16    ? 2e-3
         : dtype == DType::BF16 ? 2e-2
         : dtype == DType::F64  ? 3e-15
         : is_integer(dtype)    ? 0
                                : 1e-6;
}

// Ordinary numbers, those at the ends of each function's range, and some far outside.
Tensor awkward_numbers(DType dtype, int seed = 0) {
  std::vector<double> values = {NAN};
  for (const double size :
       {0.0,   1e-30, 1e-8,  0.5,   1.0,     1.5, 2.0,    2.5,    3.0,    86.9, 88.0,
        100.0, 255.0, 705.0, 709.0, 38999.0, 1e5, 0x1p31, 0x1p32, 0x1p63, 1e30, 1.0 / 0.0}) {
    values.insert(values.end(), {size, -size});
  }
  for (int i = -300; i < 300; ++i) values.push_back(i * (is_integer(dtype) ? 7.3 : 0.0137));
  std::shuffle(values.begin(), values.end(), std::mt19937(seed));
  return convert(Tensor::vector(values), dtype);
}

// Every value of `a` with many of `b`.
Value column(Value a) { return expand_dims(slice_axis(a, 0, index(0), index(120)), 1); }

TEST_P(Parity, FunctionsOfEveryFloatType) {
  thread_counts_ = {2};
  for (const DType dtype : kFloats) {
    for (auto fn = UnaryFn::Neg; fn <= UnaryFn::Atanh; fn = static_cast<UnaryFn>(static_cast<int>(fn) + 1)) {
      if (is_one_of(fn, UnaryFn::Not, UnaryFn::Popcount)) continue;
      SCOPED_TRACE(std::string(name_of(fn)) + " " + std::string(name_of(dtype)));
      const Tensor x = awkward_numbers(dtype);
      const float tiny = dtype == DType::F16 ? 1e-7F : 0;
      expect_parity({x}, [&](const Values& v) { return Values{unary(fn, v[0])}; },
                    {std::max(rounding_of(dtype), fn == UnaryFn::Erfc && dtype == DType::F32 ? 5e-6 : 0), 0,
                     Tensor::vector(std::vector(x.size(), tiny))});
    }
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, PowersAndAngles) {
  thread_counts_ = {2};
  for (const DType dtype : {DType::F32, DType::F64}) {
    for (int seed = 0; seed < 12; ++seed) {
      const Tensor a = awkward_numbers(dtype, seed), b = awkward_numbers(dtype, 100 + seed);
      const Tolerance tolerance{rounding_of(dtype), 0};
      expect_parity(
          {a, b},
          [](const Values& v) {
            return Values{binary(BinaryFn::Pow, v[0], v[1]),
                          binary(BinaryFn::Pow, v[0], floor(v[1])),
                          binary(BinaryFn::Atan2, v[0], v[1]),
                          floor_mod(v[0], v[1]),
                          minimum(v[0], v[1]),
                          maximum(v[0], v[1])};
          },
          tolerance);
    }
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, IntegersAreExact) {
  thread_counts_ = {2};
  for (const DType dtype : kIntegers) {
    SCOPED_TRACE(name_of(dtype));
    expect_parity({awkward_numbers(dtype), awkward_numbers(dtype, 1)},
                  [](const Values& v) {
                    using enum BinaryFn;
                    const Value a = column(v[0]), b = slice_axis(v[1], 0, index(0), index(77));
                    const Value divisor = select(equal(b, 0), ~b, b);
                    Values results;
                    for (const BinaryFn fn : {Add, Sub, Mul, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight})
                      results.push_back(binary(fn, a, b));
                    for (const BinaryFn fn : {Div, FloorDiv, Mod, FloorMod})
                      results.push_back(binary(fn, v[0], column(select(equal(v[1], 0), ~v[1], v[1]))));
                    for (const UnaryFn fn : {UnaryFn::Neg, UnaryFn::Abs, UnaryFn::Sign, UnaryFn::Popcount})
                      results.push_back(unary(fn, v[0]));
                    results.insert(results.end(), {a < b, a >= b, not_equal(a, b), a / divisor});
                    return results;
                  },
                  {0, 0});
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, CastsBetweenAllTypes) {
  thread_counts_ = {1};
  std::vector<DType> all(std::begin(kIntegers), std::end(kIntegers));
  all.insert(all.end(), {DType::Bool, DType::F16, DType::BF16, DType::F32, DType::F64, DType::C64});
  for (const DType from : all) {
    SCOPED_TRACE(name_of(from));
    expect_parity({awkward_numbers(from)},
                  [&](const Values& v) {
                    Values results;
                    for (const DType to : all) results.push_back(cast(v[0], to));
                    return results;
                  },
                  {0, 0});
  }
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, ComplexArithmetic) {
  Draw draw(0);
  expect_parity({draw.floats({3, 20, 30, 2}), draw.floats({30, 17, 2})}, [](const Values& v) {
    const Value a = bitcast(v[0], DType::C64), b = bitcast(v[1], DType::C64), c = reverse(a, 1);
    Values results = {a * c - a,
                      -a / (c + 3),
                      exp(a),
                      log(a),
                      sqrt(a),
                      rsqrt(a),
                      unary(UnaryFn::Sign, a),
                      select(equal(a, c), a, c),
                      matmul(a, b),
                      matmul(b, a, {true, true}),
                      reduce(ReduceFn::Mean, a, {0, 2}),
                      cumulative_sum(a, 1)};
    for (Value& result : results) result = bitcast(result, DType::F32);
    return results;
  });
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, ReductionsOfAnyAxesAndType) {
  for (int seed = 0; seed < 60; ++seed) {
    Draw draw(seed);
    const DType dtype =
        draw.one_of({DType::F32, DType::F32, DType::F64, DType::F16, DType::I32, DType::I64, DType::U8});
    Shape shape = {draw.one_of({1, 2, 5}), draw.one_of({1, 3, 70}), draw.one_of({1, 3, 17}),
                   draw.one_of({1, 2})};
    shape[draw.between(0, 3)] = draw.between(1024, 1300) / (element_count(shape) > 500 ? 20 : 1);
    Tensor x = draw.floats(shape, 100);
    if (is_float(dtype) && draw.chance(40))
      x.data<float>()[draw.between(0, x.size() - 1)] = draw.one_of({NAN, INFINITY});
    std::vector<int> axes;
    for (int axis = 0; axis < 4; ++axis) {
      if (draw.chance(50) || (axis == 3 && axes.empty())) axes.push_back(axis);
    }
    SCOPED_TRACE(seed);
    expect_parity(
        {convert(x, dtype)},
        [&](const Values& v) {
          const Value small = is_float(dtype) ? abs(v[0]) / 1024 : v[0],
                      near_one = is_float(dtype) ? where(v[0] > 99.8, -1.25, cast(v[0] < 999, dtype)) : v[0];
          return Values{reduce(ReduceFn::Sum, small, axes),
                        reduce(ReduceFn::Mean, small, axes, true),
                        reduce(ReduceFn::Prod, near_one, {axes[0]}),
                        reduce(ReduceFn::Max, v[0], axes),
                        reduce(ReduceFn::Min, v[0] > 1, axes),
                        reduce(ReduceFn::Max, v[0] > 98, axes),
                        apply(ArgReduce{seed % 2 == 0, axes[0]}, {floor_div(v[0], 9)}),
                        apply(Cumulative{ReduceFn::Sum, axes[0], seed % 2 == 0, seed % 3 == 0}, {small})};
        },
        {4 * rounding_of(dtype), 0});
  }
  EXPECT_TRUE(ran("search") && ran("scan"));
}

TEST_P(Parity, SortsAreStable) {
  for (int seed = 0; seed < 40; ++seed) {
    Draw draw(seed);
    const DType dtype = draw.one_of({DType::F32, DType::F64, DType::I32, DType::I64});
    const int64_t length = draw.one_of({1, 7, 200, 3000});
    Tensor x = draw.floats({3, length}, draw.one_of({3.0F, 1e4F}));
    for (float& element : x.values<float>())
      element = draw.chance(2) ? draw.one_of({NAN, -NAN, -0.0F, -INFINITY}) : std::round(element);
    if (seed % 5 == 0) std::iota(x.data<float>(), x.data<float>() + length, 0.0F);
    const int64_t kept = std::min(length, draw.one_of({int64_t{1}, int64_t{10}, length / 4 + 1, length}));
    expect_parity({convert(x, dtype)},
                  [&](const Values& v) { return emit(Sort{seed % 2 == 0}, {v[0], index(kept)}); }, {0, 0});
  }
  EXPECT_FALSE(ran("reference"));
}

Tensor random_indices(Draw& draw, const Shape& shape, int64_t low, int64_t limit) {
  Tensor result(DType::I64, shape);
  for (int64_t& element : result.values<int64_t>()) element = draw.between(low, limit - 1);
  return draw.chance(50) ? result : convert(result, DType::I32);
}

TEST_P(Parity, GathersAndScatters) {
  for (int seed = 0; seed < 30; ++seed) {
    Draw draw(seed);
    const DType dtype = draw.one_of({DType::F32, DType::F32, DType::F64, DType::I32, DType::U8});
    const int64_t width = draw.one_of({1, 3, 40}), count = draw.one_of({1, 9, 700});
    expect_parity({convert(draw.floats({6, 6, width}, 50), dtype), random_indices(draw, {6, count}, 0, 6),
                   random_indices(draw, {count, 2}, 0, 6), random_indices(draw, {6, count, 1}, -1, 6)},
                  [&](const Values& v) {
                    const Value picked = gather_nd(v[0], v[2]);
                    return Values{picked,
                                  gather(v[0], v[1], 1),
                                  gather(v[0], v[1], 1, 1),
                                  scatter(v[0], reverse(v[2], 1), picked),
                                  scatter(v[0] + v[0], v[2], picked, {BinaryFn::Max}),
                                  scatter(v[0], v[3], gather(v[0], v[1]), {BinaryFn::Add, true})};
                  },
                  {0, 0});
  }
  EXPECT_TRUE(ran("gather and scatter"));
  EXPECT_FALSE(ran("reference"));
}

TEST_P(Parity, ProductsAndPoolsOfOtherTypes) {
  for (int seed = 0; seed < 36; ++seed) {
    Draw draw(seed);
    const DType dtype =
        std::array{DType::F64, DType::F16, DType::BF16, DType::I32, DType::I64, DType::I8}[seed % 6];
    const int64_t rows = draw.between(33, 50), depth = draw.between(33, 70), columns = draw.between(1, 90),
                  channels = draw.between(8, 20);
    const MatMul how{draw.chance(50), draw.chance(50)};
    const Window window = random_window(draw, {3, 2});
    const auto numbers = [&](const Shape& shape) {
      return convert(draw.floats(shape, is_float(dtype) ? 1 : 100), dtype);
    };
    SCOPED_TRACE(seed);
    expect_parity({numbers(how.transpose_a ? Shape{2, 1, depth, rows} : Shape{2, 1, rows, depth}),
                   numbers(how.transpose_b ? Shape{3, columns, depth} : Shape{3, depth, columns}),
                   numbers({2, 14, 15, channels})},
                  [&](const Values& v) {
                    return Values{
                        matmul(v[0], v[1], how),
                        apply(Conv{window}, {v[2], constant(numbers({3, 2, channels, 7}))}),
                        apply(Conv{window, channels}, {v[2], constant(numbers({3, 2, 1, channels}))})};
                  },
                  {0, rounding_of(dtype)});
  }
  EXPECT_TRUE(ran("wide gemm"));
  for (int seed = 0; seed < 24; ++seed) {
    Draw draw(seed);
    const Shape size = {draw.between(1, 3), draw.between(1, 3), draw.between(1, 3)};
    const Window window = random_window(draw, size, false);
    const DType dtype = seed % 2 == 0 ? DType::F32 : draw.one_of({DType::F16, DType::I8, DType::U8});
    const ReduceFn fn = seed % 4 == 0 ? ReduceFn::Mean : ReduceFn::Max;
    expect_parity({convert(draw.floats({2, 7, 6, 9, 5}, 100), dtype)},
                  [&](const Values& v) { return Values{apply(Pool{fn, size, window}, {v[0]})}; });
  }
  EXPECT_FALSE(ran("reference"));
}

TEST(Cpu, DivisionByZeroNamesItsNode) {
  Tensor divisors = convert(Draw(0).floats({100000}, 1e9), DType::I32);
  divisors.data<int32_t>()[70000] = 0;
  const GraphPtr graph = trace_for({divisors}, [](const Values& v) {
    const OriginScope scope(std::make_shared<Origin>(Origin{"ratio", "FloorDiv"}));
    return Values{floor_div(7, v[0])};
  });
  const auto device = make_device(3);
  EXPECT_ERROR(device->compile(graph)->run({{divisors}}, nullptr), "integer division by zero (at \"ratio\"");
}

TEST(Cpu, ScatterUpdatesAVariableInPlaceOrNotAtAll) {
  const auto table = std::make_shared<Variable>("table", Type{DType::F32, {1000, 4}});
  table->write(Tensor::zeros(DType::F32, {1000, 4}));
  const auto rows = [](int64_t a, int64_t b) { return std::vector{Tensor::of<int64_t>({2, 1}, {a, b})}; };
  const auto device = make_device(2);
  const auto plan = device->compile(trace_for(rows(0, 0), [&](const Values& v) {
    const Value ones = broadcast(scalar(DType::F32, 1), indices({2, 4}));
    return emit(WriteVar{table}, {scatter(apply(ReadVar{table}, {}), v[0], ones, {BinaryFn::Add})});
  }));
  const std::byte* const place = table->read().bytes();
  plan->run(rows(3, 3), nullptr);
  EXPECT_EQ(table->read().bytes(), place);

  const Tensor snapshot = table->read();
  plan->run(rows(3, 5), nullptr);
  EXPECT_ERROR(plan->run(rows(3, 1000), nullptr), "index 1000 is out of range");
  EXPECT_EQ(snapshot.data<float>()[12], 2);
  EXPECT_EQ(table->read().data<float>()[12], 3);
}

}  // namespace
}  // namespace thaw::cpu
