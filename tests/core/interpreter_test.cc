#include "core/support.h"
#include "ir/composites.h"
#include "ir/state.h"

namespace thaw::test {
namespace {

using enum DType;
constexpr double kLowest = INT32_MIN;

Tensor row(DType dtype, const std::vector<double>& values) {
  return tensor({dtype, {std::ssize(values)}}, values);
}
Tensor integers(const Shape& values) { return Tensor::vector(values); }
Tensor number(int64_t value) { return Tensor::scalar(value); }
Tensor texts(const std::vector<std::string>& values) { return Tensor::vector(values); }

// Nothing is folded or known in advance, so that the interpreter does all the checking.
Tensors evaluate(const Op& op, const Tensors& inputs) {
  Types types;
  for (const Tensor& input : inputs) types.push_back(type_of(input));
  return reference::run(*build(types, [&](const Values& in) { return emit(op, in); }, {}), inputs);
}

struct Case {
  Op op;
  Tensors inputs;
  Tensors results;
};

void expect_all(const std::vector<Case>& cases) {
  for (const auto& [op, inputs, results] : cases) {
    const Tensors actual = evaluate(op, inputs);
    ASSERT_EQ(actual.size(), results.size());
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(matches(actual[i], results[i], 1e-6)) << to_string(op);
  }
}

TEST(Interpreter, Pointwise) {
  using enum BinaryFn;
  const Tensors division = {row(I32, {-7, 7, -7, kLowest}), row(I32, {3, -3, -3, -1})};
  const auto complex = [](double real, double imaginary) {
    return Tensor(C64, {}, row(F32, {real, imaginary}).storage());
  };
  expect_all({
      {Binary{FloorDiv}, division, {row(I32, {-3, -3, 2, kLowest})}},
      {Binary{FloorMod}, division, {row(I32, {2, -2, -1, 0})}},
      {Binary{Div}, division, {row(I32, {-2, -2, 2, kLowest})}},
      {Binary{Mod}, division, {row(I32, {-1, 1, -1, 0})}},
      {Binary{FloorMod}, {row(F32, {-7.5, 7.5}), row(F32, {2, -2})}, {row(F32, {0.5, -0.5})}},
      {Binary{Add}, {row(I8, {127, -128}), row(I8, {1, -1})}, {row(I8, {-128, 127})}},
      {Binary{Mul}, {row(U16, {65535}), row(U16, {65535})}, {row(U16, {1})}},
      {Binary{Pow}, {row(I32, {-3, 2, 0}), row(I32, {3, 31, 0})}, {row(I32, {-27, kLowest, 1})}},
      {Binary{ShiftLeft}, {row(U8, {3, 3}), row(U8, {1, 200})}, {row(U8, {6, 128})}},
      {Binary{ShiftRight}, {row(I8, {-8, -8, 8}), row(I8, {2, 99, -1})}, {row(I8, {-2, -1, 8})}},
      {Binary{Max}, {row(F32, {NAN, 1, 1}), row(F32, {1, NAN, 2})}, {row(F32, {NAN, NAN, 2})}},
      {Binary{Add}, {row(F16, {2048, 2048}), row(F16, {1, 3})}, {row(F16, {2048, 2052})}},
      {Binary{Add}, {texts({"a", "b"}), texts({"!"})}, {texts({"a!", "b!"})}},
      {Binary{Mul}, {complex(1, 2), complex(3, 4)}, {complex(-5, 10)}},
      {Binary{Sub}, {tensor(f32({2, 1}), {10, 20}), row(F32, {1, 2})}, {tensor(f32({2, 2}), {9, 8, 19, 18})}},
      {Unary{UnaryFn::Round}, {row(F32, {0.5, 1.5, -2.5})}, {row(F32, {0, 2, -2})}},
      {Unary{UnaryFn::Sign}, {row(F64, {-3, 0, NAN})}, {row(F64, {-1, 0, NAN})}},
      {Unary{UnaryFn::Abs}, {row(I32, {-3, kLowest})}, {row(I32, {3, kLowest})}},
      {Unary{UnaryFn::Popcount}, {row(I8, {-1, 5})}, {row(I8, {8, 2})}},
      {Unary{UnaryFn::Not}, {row(Bool, {0, 1})}, {row(Bool, {1, 0})}},
      {Unary{UnaryFn::Softplus}, {row(F32, {-200, 0, 200})}, {row(F32, {0, std::log(2), 200})}},
      {Compare{CompareFn::GreaterEqual}, {row(F32, {NAN, 2, 1}), row(F32, {2})}, {row(Bool, {0, 1, 0})}},
      {Compare{CompareFn::NotEqual}, {row(F32, {NAN, 0}), row(F32, {NAN, -0.0})}, {row(Bool, {1, 0})}},
      {Compare{CompareFn::Less}, {texts({"ab", "b"}), texts({"b"})}, {row(Bool, {1, 0})}},
      {Select{}, {row(Bool, {1, 0, 1}), row(F32, {1, NAN, 3}), row(F32, {9})}, {row(F32, {1, 9, 3})}},
      {Bitcast{U8}, {tensor({U16}, {0x0102})}, {row(U8, {2, 1})}},
  });
}

TEST(Interpreter, MovementAndIndexing) {
  const Tensor grid = tensor(i32({2, 3}), {1, 2, 3, 4, 5, 6}), nine = tensor(i32(), {9});
  const Tensor margins = tensor(i64({2, 2}), {1, 0, 0, 2});
  expect_all({
      {Transpose{{1, 0}}, {grid}, {tensor(i32({3, 2}), {1, 4, 2, 5, 3, 6})}},
      {Slice{{-1, 2}}, {grid, integers({1, 0}), integers({2, 2})}, {tensor(i32({2, 2}), {4, 6, 1, 3})}},
      {UpdateSlice{{1, -2}},
       {grid, tensor(i32({1, 2}), {7, 8}), integers({1, 2})},
       {tensor(i32({2, 3}), {1, 2, 3, 8, 5, 7})}},
      {Concat{0}, {texts({"a"}), texts({}), texts({"b", "c"})}, {texts({"a", "b", "c"})}},
      {Pad{}, {grid, margins, nine}, {tensor(i32({3, 5}), {9, 9, 9, 9, 9, 1, 2, 3, 9, 9, 4, 5, 6, 9, 9})}},
      {Pad{Pad::Mode::Reflect},
       {grid, margins, nine},
       {tensor(i32({3, 5}), {4, 5, 6, 5, 4, 1, 2, 3, 2, 1, 4, 5, 6, 5, 4})}},
      {Pad{Pad::Mode::Symmetric},
       {grid, margins, nine},
       {tensor(i32({3, 5}), {1, 2, 3, 3, 2, 1, 2, 3, 3, 2, 4, 5, 6, 6, 5})}},
      {Gather{1}, {grid, row(I32, {2, 0})}, {tensor(i32({2, 2}), {3, 1, 6, 4})}},
      {Gather{1, 1}, {grid, row(I32, {2, 0})}, {row(I32, {3, 4})}},
      {GatherNd{}, {grid, tensor(i32({2, 2}), {1, 2, 0, 1})}, {row(I32, {6, 2})}},
      {Scatter{}, {row(I32, {1, 2}), tensor(i32({2, 1}), {1, 1}), row(I32, {7, 8})}, {row(I32, {1, 8})}},
      {Scatter{BinaryFn::Add, true},
       {row(U8, {1, 2}), tensor(i32({3, 1}), {1, -1, 1}), row(U8, {200, 9, 100})},
       {row(U8, {1, 46})}},
      {NonZero{}, {tensor({Bool, {2, 2}}, {0, 1, 1, 0})}, {tensor(i64({2, 2}), {0, 1, 1, 0})}},
      {Unique{}, {row(F32, {0, NAN, -0.0, NAN, 3})}, {integers({0, 1, 3, 4}), integers({0, 1, 0, 2, 3})}},
      {Unique{},
       {Tensor::of<std::string>({3, 2}, {"a", "b", "ab", "", "a", "b"})},
       {integers({0, 1}), integers({0, 1, 0})}},
  });
  EXPECT_TRUE(matches(grid, tensor(i32({2, 3}), {1, 2, 3, 4, 5, 6}))) << "a shared input was overwritten";
}

TEST(Interpreter, TransposesAcrossBands) {
  const Tensor x = Dice(1).floats({70, 3, 130}), y = evaluate(Transpose{{2, 1, 0}}, {x})[0];
  for (int64_t i = 0; i < x.size(); ++i) {
    ASSERT_EQ(y.data<float>()[(i % 130 * 3 + i / 130 % 3) * 70 + i / 390], x.data<float>()[i]);
  }
}

TEST(Interpreter, Reductions) {
  using enum ReduceFn;
  const Tensor cube = tensor(i32({2, 2, 2}), {1, 2, 3, 4, 5, 6, 7, 8});
  Tensor tenths(F32, {1 << 20});
  std::ranges::fill(tenths.values<float>(), 0.1f);
  expect_all({
      {Reduce{Sum, {0, 2}}, {cube}, {row(I32, {14, 22})}},
      {Reduce{Prod, {1}, true}, {cube}, {tensor(i32({2, 1, 2}), {3, 8, 35, 48})}},
      {Reduce{Mean, {0}}, {tenths}, {tensor(f32(), {0.1})}},
      {Reduce{Mean, {0}}, {row(U8, {200, 201})}, {tensor({U8}, {200})}},
      {Reduce{Max, {0}}, {row(F32, {1, NAN, 2})}, {tensor(f32(), {NAN})}},
      {Reduce{Max, {0}}, {row(F32, {})}, {tensor(f32(), {-INFINITY})}},
      {Reduce{Max, {0}}, {row(I8, {})}, {tensor({I8}, {-128})}},
      {Reduce{Min, {0}}, {row(Bool, {})}, {Tensor::scalar(true)}},
      {Reduce{Mean, {0}}, {row(F32, {})}, {tensor(f32(), {NAN})}},
      {ArgReduce{true, 0}, {row(F32, {NAN, 3, 1, 3})}, {number(1)}},
      {ArgReduce{false, 0}, {tensor(i32({2, 2}), {5, 1, 2, 1})}, {integers({1, 0})}},
      {Cumulative{Sum, 1}, {cube}, {tensor(i32({2, 2, 2}), {1, 2, 4, 6, 5, 6, 12, 14})}},
      {Cumulative{Prod, 0, true, true}, {row(F32, {2, 3, 4})}, {row(F32, {12, 4, 1})}},
      {Sort{true}, {row(F32, {1, 3, 2, 3}), number(3)}, {row(F32, {3, 3, 2}), integers({1, 3, 2})}},
  });
}

TEST(Interpreter, HeavyOps) {
  using enum Resample::Grid;
  const auto line = [](const std::vector<double>& pixels) {
    return tensor(f32({1, 1, std::ssize(pixels), 1}), pixels);
  };
  const Window same{{1, 1}, {1, 1}, true}, strided{{1, 2}, {1, 1}, true};
  const Tensor taps = tensor(f32({1, 3, 1, 1}), {1, 10, 100});
  expect_all({
      {MatMul{true},
       {tensor(i32({2, 2, 1}), {1, 2, 3, 4}), tensor(i32({2, 2}), {1, 2, 3, -4})},
       {tensor(i32({2, 1, 2}), {7, -6, 15, -10})}},
      {MatMul{}, {Tensor(F32, {1, 0}), Tensor(F32, {0, 2})}, {tensor(f32({1, 2}), {0, 0})}},
      {Conv{strided}, {line({1, 2, 3, 4}), taps}, {line({321, 43})}},
      {Conv{{{1, 1}, {1, 2}, true}}, {line({1, 2, 3}), taps}, {line({310, 20, 31})}},
      {Conv{same}, {line({1, 2}), tensor(f32({1, 2, 1, 1}), {1, INFINITY})}, {line({INFINITY, NAN})}},
      {Conv{same, 2},
       {tensor(f32({1, 1, 1, 2}), {1, 2}), tensor(f32({1, 1, 1, 4}), {1, 2, 3, 4})},
       {tensor(f32({1, 1, 1, 4}), {1, 2, 6, 8})}},
      {Pool{ReduceFn::Mean, {1, 3}, same}, {line({1, 2, 6})}, {line({1.5, 3, 4})}},
      {Pool{ReduceFn::Max, {1, 1 << 30}, same}, {line({-3, -2})}, {line({-2, -2})}},
      {PoolGrad{{ReduceFn::Max, {1, 2}, same}}, {line({5, 5, 7}), line({1, 2, 4})}, {line({1, 0, 6})}},
      {PoolGrad{{ReduceFn::Mean, {1, 2}, strided}}, {line({0, 0, 0}), line({1, 2})}, {line({0.5, 0.5, 2})}},
      {Dilate{same}, {line({1, 5, 2}), tensor(f32({1, 2, 1}), {0, 10})}, {line({15, 12, 2})}},
      {Resample{Resample::Method::Linear, Legacy}, {line({0, 4}), integers({1, 4})}, {line({0, 2, 4, 4})}},
      {Resample{Resample::Method::Linear, HalfPixel}, {line({0, 4}), integers({1, 4})}, {line({0, 1, 3, 4})}},
      {Resample{Resample::Method::Nearest, AlignCorners},
       {line({1, 2, 3}), integers({1, 5})},
       {line({1, 2, 2, 3, 3})}},
  });
}

// conv(x, w) . dy is linear in x and in w, so each gradient, times its variable, gives that product back.
TEST(Interpreter, ConvolutionGradientsAreAdjoints) {
  const auto dot = [](const Tensor& a, const Tensor& b) {
    double sum = 0;
    for (int64_t i = 0; i < a.size(); ++i) sum += double{a.data<float>()[i]} * b.data<float>()[i];
    return sum;
  };
  for (int seed = 0; seed < 40; ++seed) {
    Dice dice(seed);
    const auto two = [&](int64_t low, int64_t high) {
      return Shape{dice.between(low, high), dice.between(low, high)};
    };
    const Conv conv{{two(1, 3), two(1, 2), dice.one_in(2), two(0, 2), two(0, 2)}, dice.between(1, 3)};
    const Tensor w = dice.floats({2, 3, dice.between(1, 2), conv.groups * dice.between(1, 2)});
    const Tensor x = dice.floats({2, 5, 6, w.dim(2) * conv.groups});
    const Tensor y = evaluate(conv, {x, w})[0], dy = dice.floats(y.shape());
    EXPECT_NEAR(dot(evaluate(ConvTranspose{conv}, {dy, w, integers(x.shape())})[0], x), dot(y, dy), 1e-4);
    EXPECT_NEAR(dot(evaluate(ConvFilterGrad{conv}, {x, dy, integers(w.shape())})[0], w), dot(y, dy), 1e-4);
  }
}

TEST(Interpreter, ChecksWhatOnlyTheRunReveals) {
  const Tensor x = row(I32, {1, 2, 3});
  const std::tuple<Op, Tensors, std::string> cases[] = {
      {Binary{BinaryFn::FloorMod}, {x, row(I32, {0})}, "integer division by zero"},
      {Binary{BinaryFn::Pow}, {x, row(I32, {-1})}, "negative powers"},
      {Reshape{}, {x, integers({2})}, "cannot reshape [3] to [2]"},
      {Slice{{1}}, {x, integers({2}), integers({2})}, "lies outside"},
      {UpdateSlice{{1}}, {x, x, integers({-1})}, "lies outside"},
      {Gather{}, {x, row(I32, {-1})}, "index -1 is out of range"},
      {Scatter{}, {x, tensor(i32({1, 1}), {3}), row(I32, {0})}, "index 3 is out of range"},
      {Iota{}, {number(int64_t{1} << 50)}, "would not fit"},
      {ListNew{F32}, {number(int64_t{1} << 50)}, "would not fit"},
      {Check{"too small:"}, {row(Bool, {1, 0}), x}, "too small: [1 2 3]"},
      {ReadVar{std::make_shared<Variable>("v", f32())}, {}, "\"v\" has no value"},
  };
  for (const auto& [op, inputs, message] : cases)
    EXPECT_TRUE(fails_with(message, [&] { evaluate(op, inputs); }));
}

TEST(Interpreter, Composites) {
  const Tensor image = tensor(f32({1, 3, 1}), {1, 2, 3}), logits = row(F32, {1000, 1000 + std::log(3)});
  const GraphPtr graph =
      build({f32({kUnknown, kUnknown, 1}), f32({2}), i64({1, 2})}, [](const Values& in) -> Values {
        const Value blocks = space_to_batch(in[0], {2}, in[2]);
        return {blocks, batch_to_space(blocks, {2}, in[2]), softmax(in[1]), exp(log_softmax(in[1]))};
      });
  const Tensors results = reference::run(*graph, {image, logits, tensor(i64({1, 2}), {1, 0})});
  EXPECT_TRUE(matches(results[0], tensor(f32({2, 2, 1}), {0, 2, 1, 3})));
  EXPECT_TRUE(matches(results[1], image));
  for (int i : {2, 3}) EXPECT_TRUE(matches(results[i], row(F32, {0.25, 0.75}), 1e-4));
}

TEST(Interpreter, ListsAreValuesAndUnsetItemsAreZeros) {
  const GraphPtr graph = build({f32({kUnknown})}, [](const Values& in) -> Values {
    const Value one = apply(ListSet{}, {apply(ListNew{F32}, {index(2)}), index(1), in[0]});
    const Value two = apply(ListSet{.grow = true}, {one, index(2), -in[0]});
    return {apply(ListStack{}, {one}), apply(ListConcat{}, {two}),
            apply(ListGet{}, {two, index(0), indices({1})})};
  });
  const Tensors results = reference::run(*graph, {row(F32, {1, 2})});
  EXPECT_TRUE(matches(results[0], tensor(f32({2, 2}), {0, 0, 1, 2})));
  EXPECT_TRUE(matches(results[1], row(F32, {0, 0, 1, 2, -1, -2})));
  EXPECT_TRUE(matches(results[2], row(F32, {0})));
}

TEST(Interpreter, LoopsUpdateInPlace) {
  const GraphPtr graph = build({f32({4}), {F32, {}, Type::Form::List}}, [](const Values& in) {
    return while_loop(
        {index(0), in[0], in[1]}, [](const Values& now) { return now[0] < 4; },
        [](const Values& now) {
          const Value item = cast(now[0], F32), place = make_shape({now[0]});
          const Values list = if_else(
              now[0] > 1, [&] { return emit(ListSet{true}, {now[2], now[0], item}); },
              [&] { return Values{now[2]}; });
          const Value updated = apply(UpdateSlice{{1}}, {now[1], flatten(item), place});
          return Values{now[0] + 1, scatter(updated, place, item, {BinaryFn::Add}), list[0]};
        });
  });
  Tensors arguments{Tensor::zeros(F32, {4}), Tensor(List, {})};
  const std::weak_ptr<void> storage[] = {arguments[0].storage(), arguments[1].storage()};
  const Tensors results = reference::run(*graph, std::move(arguments));
  EXPECT_TRUE(matches(results[1], row(F32, {0, 2, 4, 6})));
  EXPECT_EQ(results[1].storage(), storage[0].lock());
  EXPECT_EQ(results[2].storage(), storage[1].lock());
}

// The expected numbers are TensorFlow's, for seed=7 and seed2=9.
TEST(Interpreter, SeededRandomOpsMatchTensorFlow) {
  using enum Random::Distribution;
  const auto random = [](Random::Distribution distribution, DType dtype) {
    return Random{distribution, dtype, std::make_shared<RandomGenerator>(7, 9)};
  };
  const Op uniform = random(Uniform, F32);
  expect_all({
      {uniform, {integers({2})}, {row(F32, {0.5363449, 0.4732366})}},
      {uniform, {integers({2})}, {row(F32, {0.9336138, 0.1183895})}},
      {random(Uniform, F64), {integers({3})}, {row(F64, {0.2907596, 0.7111111, 0.60058})}},
      {random(Uniform, F16), {integers({3})}, {row(F16, {0.7373047, 0.7539062, 0.1777344})}},
      {random(Normal, F32),
       {integers({5})},
       {row(F32, {0.1868204, -1.100479, -0.1353749, -1.232028, -0.8370753})}},
      {random(Normal, F64), {integers({3})}, {row(F64, {-1.525099, -0.3802496, -0.846546})}},
      {random(TruncatedNormal, F32),
       {integers({6})},
       {row(F32, {0.1868204, -1.100479, -0.1353749, -1.232028, 0.2879778, 0.6162508})}},
      {random(TruncatedNormal, F64), {integers({3})}, {row(F64, {-1.525099, -0.3802496, 0.4185934})}},
  });
}

}  // namespace
}  // namespace thaw::test
