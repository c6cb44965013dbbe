#include "passes/passes.h"

#include "core/support.h"
#include "ir/composites.h"
#include "ir/state.h"

namespace thaw::test {
namespace {

// Optimises the graph for the arguments, and expects the same results, or an error at the same node.
GraphPtr optimized(const GraphPtr& graph, const Tensors& arguments) {
  Types types;
  for (const Tensor& argument : arguments) types.push_back(type_of(argument));
  const GraphPtr simplified = passes::simplify(*graph, reference::folding());
  verify(*simplified);
  const GraphPtr result = passes::specialize(*simplified, types, reference::folding());
  verify(*result);

  const auto run = [&](const Graph& version) -> std::pair<Tensors, std::string> {
    try {
      return {reference::run(version, arguments), "no error"};
    } catch (const Error& error) {
      return {{}, error.node()};
    }
  };
  const auto [expected, expected_fault] = run(*graph);
  const auto [actual, fault] = run(*result);
  EXPECT_EQ(fault, expected_fault) << to_string(*result);
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    EXPECT_TRUE(matches(actual[i], expected[i], 1e-5)) << to_string(*graph) << to_string(*result);
  }
  return result;
}

// Builds the graph with every size but the last unknown.
GraphPtr optimized(const Tensors& arguments, Body body) {
  Types types;
  for (const Tensor& argument : arguments) {
    Type& type = types.emplace_back(type_of(argument));
    if (type.rank() > 1) std::fill(type.shape.begin(), type.shape.end() - 1, kUnknown);
  }
  return optimized(build(types, body), arguments);
}

Window plain_window(size_t axes, bool same = false) {
  return {Shape(axes, 1), Shape(axes, 1), same, Shape(axes), Shape(axes)};
}
Value pairs(const Shape& values) { return constant(Tensor::of({std::ssize(values) / 2, 2}, values)); }
Value to_nhwc(Value x) { return transpose(x, {0, 2, 3, 1}); }
Value to_nchw(Value x) { return transpose(x, {0, 3, 1, 2}); }
auto named(const char* name) { return std::make_shared<Origin>(Origin{name, "Op"}); }

TEST(Dilation, BlocksRoundAConvolutionBecomeItsDilation) {
  enum Form { kPlain, kDepthwise, kOneAxis, kChannelsFirst, kTransposed, kTwoLayers, kFormCount };
  for (int seed = 0; seed < 180 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto form = static_cast<Form>(seed % kFormCount);
    const int axes = form == kOneAxis ? 1 : 2;
    Shape shape{dice.between(1, 2)}, block, paddings, crops;
    for (int axis = 0; axis < axes; ++axis) {
      block.push_back(dice.between(axis == 0 ? 2 : 1, 3));
      paddings.insert(paddings.end(), {dice.between(0, 2), dice.between(0, 2)});
      crops.insert(crops.end(), {dice.between(0, 2), dice.between(0, 2)});
      shape.push_back(block.back() * dice.between(11, 12) - paddings.end()[-2] - paddings.back());
    }
    shape.push_back(2);
    const bool same = dice.one_in(2);
    const Tensor filter = dice.floats(
        {form == kOneAxis ? 1 : dice.between(1, 3), dice.between(1, 3), form == kDepthwise ? 1 : 2, 2});
    const Tensor bias = dice.floats({2});
    const Conv conv{plain_window(2, same || form == kTransposed), form == kDepthwise ? 2 : 1};

    const auto layer = [&](Value x) {
      if (form == kOneAxis) x = expand_dims(x, 1);
      x = form == kTransposed ? apply(ConvTranspose{conv}, {x, constant(filter), shape_of(x)})
                              : apply(conv, {x, constant(filter)});
      if (form == kOneAxis) x = squeeze(x, 1);
      x = x + constant(bias);
      return x * sigmoid(constant(bias));
    };
    const GraphPtr graph = optimized({dice.floats(shape)}, [&](const Values& in) -> Values {
      if (form == kChannelsFirst) {
        const auto with_channels = [](Shape values, size_t count, int64_t value) {
          values.insert(values.begin(), count, value);
          return values;
        };
        const Shape blocks = with_channels(block, 1, 1);
        const Value x = space_to_batch(to_nchw(in[0]), blocks, pairs(with_channels(paddings, 2, 0)));
        return {batch_to_space(to_nchw(layer(to_nhwc(x))), blocks, pairs(with_channels(crops, 2, 0)))};
      }
      const Value y = layer(space_to_batch(in[0], block, pairs(paddings)));
      return {batch_to_space(form == kTwoLayers ? layer(y) : y, block, pairs(crops))};
    });
    EXPECT_LE(count(*graph, Kind::Transpose), form == kChannelsFirst ? 1 : 0) << to_string(*graph);
    if (form == kTransposed) continue;
    EXPECT_EQ(count(*graph, Kind::Pad), 0) << to_string(*graph);
    EXPECT_EQ(first(*graph, Kind::Conv).op.get<Conv>().window.dilations[2 - axes], block[0]);
  }
}

TEST(Dilation, BlocksThatDoNotMatchAreKept) {
  Dice dice(1);
  const Tensor filter = dice.floats({2, 2, 1, 1}), ramp = dice.floats({5, 1});
  for (int variant = 0; variant < 3; ++variant) {
    const GraphPtr graph = optimized({dice.floats({1, 12, 18, 1})}, [&](const Values& in) -> Values {
      Conv conv{plain_window(2)};
      if (variant == 0) conv.window.strides = {2, 2};
      Value y = apply(conv, {space_to_batch(in[0], {2, 3}, pairs({0, 0, 0, 0})), constant(filter)});
      if (variant == 1) y = y * constant(ramp);
      return {batch_to_space(y, variant == 2 ? Shape{3, 2} : Shape{2, 3}, pairs({0, 0, 0, 0}))};
    });
    EXPECT_EQ(count(*graph, Kind::Composite), 0);
    EXPECT_EQ(first(*graph, Kind::Conv).op.get<Conv>().window.dilations, Shape({1, 1}));
  }
}

TEST(Padding, ZerosFoldIntoAConvolutionOnly) {
  for (int seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    Window window = plain_window(2, dice.one_in(2));
    window.strides = {dice.between(1, 3), dice.between(1, 3)};
    const Shape paddings{0, 0, dice.between(1, 3), dice.between(0, 3), dice.between(0, 3), dice.between(0, 3),
                         0, 0};
    const Tensor filter = dice.floats({dice.between(1, 4), dice.between(1, 4), 2, 3});
    const int variant = seed % 4;
    const GraphPtr graph = optimized(
        {dice.floats({1, dice.between(4, 7), dice.between(4, 7), 2})}, [&](const Values& in) -> Values {
          const Value x = pad(in[0], pairs(paddings), scalar(DType::F32, variant == 1),
                              variant == 2 ? Pad::Mode::Reflect : Pad::Mode::Constant);
          return {variant == 3 ? apply(Pool{ReduceFn::Mean, {2, 2}, window}, {x})
                               : apply(Conv{window}, {x, constant(filter)})};
        });
    EXPECT_EQ(count(*graph, Kind::Pad), variant != 0) << seed;
  }
}

TEST(Layout, AChannelsFirstNetworkTransposesOnlyAtItsEdges) {
  Dice dice(3);
  const auto conv = [&](Value x) {
    const Value filter = constant(dice.floats({3, 3, x.dim(1), 4}));
    return to_nchw(apply(Conv{plain_window(2, true)}, {to_nhwc(x), filter})) +
           constant(dice.floats({4, 1, 1}));
  };
  const Tensor image = dice.floats({2, 4, 6, 5});
  const GraphPtr graph =
      optimized(build({f32({kUnknown, 4, 6, 5})},
                      [&](const Values& in) -> Values {
                        Value x = maximum(conv(in[0]) + in[0], 0);
                        x = conv(pad(x * sigmoid(x), pairs({0, 0, 0, 0, 1, 1, 1, 1}), scalar(DType::F32, 0)));
                        x = x * sigmoid(conv(reduce(ReduceFn::Mean, x, {2, 3}, true)));
                        x = tanh(conv(slice_axis(concat({x, conv(x)}, 1), 1, index(2), index(5))));
                        return {x, reduce(ReduceFn::Max, x, {2, 3})};
                      }),
                {image});
  EXPECT_EQ(count(*graph, Kind::Transpose), 2) << to_string(*graph);
  EXPECT_EQ(count(*graph, Kind::Pad), 0);
}

TEST(Layout, AnActivationMovesUpToItsLayer) {
  Dice dice(4);
  const GraphPtr graph = optimized({dice.floats({2, 3, 4})}, [&](const Values& in) -> Values {
    const Value rows = matmul(reshape(in[0], indices({-1, 4})), constant(dice.floats({4, 5})));
    return {tanh(reshape(rows, indices({2, 3, 5})) + constant(dice.floats({5})))};
  });
  EXPECT_EQ(first(*graph, Kind::Binary).inputs[0].node->kind(), Kind::MatMul);
  EXPECT_EQ(graph->results[0].node->kind(), Kind::Reshape);
}

Value random_movement(Dice& dice, const Values& pool) {
  const Value x = dice.pick(pool);
  Value peer = dice.pick(pool);
  if (peer.shape() != x.shape()) peer = dice.one_in(2) ? x : broadcast(scalar(DType::F32, 2), shape_of(x));
  if (x.rank() == 0) return reshape(x, indices({1, 1}));
  const auto axis = static_cast<int>(dice.between(0, x.rank() - 1));
  const int64_t start = dice.between(0, x.dim(axis) - 1);
  Shape shape(x.shape().begin() + axis, x.shape().end()), paddings(2 * x.rank());
  switch (dice.between(0, 13)) {
    case 0: return tanh(x) * 1;
    case 1: return select(x > peer, x, peer * 0.5);
    case 2:
      for (int64_t& size : shape) size = dice.one_in(2) ? 1 : size;
      return constant(dice.floats(shape)) - x;
    case 3: return concat({x, peer}, axis);
    case 4:
    case 5: return slice_axis(x, axis, index(start), index(dice.between(1, x.dim(axis) - start)));
    case 6: return reverse(x, axis);
    case 7:
      paddings[2 * axis + dice.between(0, 1)] = 1;
      return pad(x, pairs(paddings), scalar(DType::F32, 3),
                 dice.one_in(2) ? Pad::Mode::Symmetric : Pad::Mode::Constant);
    case 8:
      return reduce(ReduceFn::Mean, x, {axis, static_cast<int>(dice.between(0, x.rank() - 1))},
                    dice.one_in(2));
    case 9: return dice.one_in(2) ? expand_dims(x, axis) : gather(x, index(start), axis);
    case 10: return x + reduce(ReduceFn::Max, peer, {axis}, true);
    default: return move_axis(x, axis, static_cast<int>(dice.between(0, x.rank() - 1)));
  }
}

TEST(LocalRules, RandomGraphsKeepTheirResults) {
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    Dice dice(seed);
    const Tensor x =
        dice.floats({dice.between(1, 3), dice.between(2, 3), dice.between(2, 3), dice.between(1, 3)});
    optimized(build({type_of(x)},
                    [&](Values pool) -> Values {
                      for (int step = 0; step < 14; ++step) {
                        const Value made = random_movement(
                            dice, {pool.end() - std::min<int64_t>(2, std::ssize(pool)), pool.end()});
                        pool.push_back(made);
                      }
                      return {pool.back(), pool.end()[-2], dice.pick(pool)};
                    }),
              {x});
  }
}

TEST(LocalRules, RepeatsAreSharedButEffectsAreNot) {
  const auto variable = std::make_shared<Variable>("v", f32());
  const GraphPtr graph = optimized({tensor(f32(), {2})}, [&](const Values& in) -> Values {
    emit(WriteVar{variable}, {in[0]});
    const Value before = apply(ReadVar{variable}, {});
    emit(WriteVar{variable}, {exp(in[0] + 3)});
    return {before, apply(ReadVar{variable}, {}), exp(in[0] + 3), exp(in[0] + 4)};
  });
  EXPECT_EQ(count(*graph, Kind::Unary), 2);
  EXPECT_EQ(count(*graph, Kind::ReadVar), 2);
}

TEST(LocalRules, ASliceOfAConcatenationReadsThePart) {
  Dice dice(5);
  const GraphPtr graph = optimized({dice.floats({2, 3}), dice.floats({2, 4})}, [](const Values& in) {
    return Values{slice_axis(concat(in, 1), 1, index(3), index(4))};
  });
  EXPECT_EQ(graph->results[0], graph->params[1]);
}

// A recurrent layer as TensorFlow writes it: lists in and out, and two counters.
Values recurrent(Value sequence, Value steps, int64_t width, FunctionRef<Value(Value, Value)> cell) {
  const Value rows = apply(ListFrom{}, {sequence}), zero = scalar(DType::I32, 0);
  const Value outputs = apply(ListNew{DType::F32, Shape{kUnknown, width}}, {size_of(sequence, 0)});
  const Value state = zeros(DType::F32, make_shape({size_of(sequence, 1), index(width)}));
  const Values finals = while_loop(
      {zero, zero, state, outputs, rows, steps},
      [](const Values& now) { return (now[0] < now[5]) & (now[1] < now[5]); },
      [&](const Values& now) -> Values {
        const Value time = cast(now[1], DType::I64);
        const Value x = [&] {
          const OriginScope scope(named("read"));
          return apply(ListGet{}, {now[4], time});
        }();
        const Value next = cell(x, now[2]);
        return {now[0] + 1, now[1] + 1, next, apply(ListSet{}, {now[3], time, next}), now[4], now[5]};
      });
  return {apply(ListStack{}, {finals[3]}), finals[2], finals[0], finals[1]};
}

TEST(Loops, ARecurrentLayerProjectsItsInputsOnceAndUsesNoList) {
  for (int seed = 0; seed < 48 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const int64_t length = dice.between(2, 5), inputs = dice.between(1, 4), width = dice.between(1, 4);
    const Tensor w = dice.floats({inputs + width, width});
    const auto cell = [&](Value x, Value h) {
      const Value weights = constant(w);
      if (seed % 3 == 0) return tanh(matmul(concat({x, h}, 1), weights));
      if (seed % 3 == 1)
        return tanh(matmul(concat({h, x}, 1), transpose(weights, {1, 0}), {.transpose_b = true}));
      return tanh(matmul(x, slice_axis(weights, 0, index(0), index(inputs))) +
                  matmul(h, slice_axis(weights, 0, index(inputs), index(width))));
    };
    // The fed number of steps may stop early, or run off the end.
    const bool is_counted = seed % 2 == 0;
    const Tensor steps = Tensor::scalar(static_cast<int32_t>(dice.between(1, length + 1)));
    const GraphPtr graph =
        optimized({dice.floats({dice.between(1, 3), length, inputs}), steps}, [&](const Values& in) {
          return recurrent(transpose(in[0], {1, 0, 2}),
                           is_counted ? cast(size_of(in[0], 1), DType::I32) : in[1], width, cell);
        });
    const Node& loop = first(*graph, Kind::While);
    EXPECT_EQ(loop.types.size(), 3) << to_string(*graph);
    EXPECT_TRUE(std::ranges::all_of(loop.types, &Type::is_static));
    EXPECT_EQ(count(*graph, Kind::MatMul), 2);
    EXPECT_EQ(count(*loop.regions[1], Kind::MatMul), 1);
    EXPECT_EQ(graph->results[2].constant() != nullptr, is_counted);
  }
}

Value count_to(Value limit, Value initial, FunctionRef<Value(Value, Value)> step) {
  return while_loop(
      {scalar(DType::I32, 0), initial}, [&](const Values& now) { return now[0] < limit; },
      [&](const Values& now) { return Values{now[0] + 1, step(now[0], now[1])}; })[1];
}

TEST(Loops, ATableIsNotProjected) {
  Dice dice(6);
  const Tensor weights = dice.floats({3, 3});
  const GraphPtr graph =
      optimized({dice.floats({50, 1, 3}), tensor(i32({2}), {41, 7})}, [&](const Values& in) {
        return Values{count_to(scalar(DType::I32, 2), take(in[0], 0, 0), [&](Value i, Value sum) {
          return sum + matmul(gather(in[0], gather(in[1], i)), constant(weights)) +
                 matmul(gather(in[0], i), constant(weights));
        })};
      });
  EXPECT_EQ(count(*first(*graph, Kind::While).regions[1], Kind::MatMul), 2);
}

TEST(Loops, AnInvariantThatCanFailMovesOnlyOutOfALoopThatIsEntered) {
  for (const int32_t trips : {0, 3}) {
    for (const int32_t divisor : {0, 5}) {
      for (const bool is_known : {false, true}) {
        const GraphPtr graph =
            optimized({Tensor::scalar(trips), Tensor::scalar(divisor)}, [&](const Values& in) {
              return Values{
                  count_to(is_known ? scalar(DType::I32, trips) : in[0], in[1], [&](Value, Value sum) {
                    const OriginScope scope(named("body"));
                    return sum + floor_div(100, in[1]) + abs(in[1]);
                  })};
            });
        if (is_known && trips == 0) continue;
        const Graph& body = *first(*graph, Kind::While).regions[1];
        EXPECT_EQ(count(body, Kind::Unary), 0);
        EXPECT_EQ(count(body, Kind::Binary), is_known ? 3 : 4);
      }
    }
  }
}

TEST(Loops, CountersEndWhereTheLoopWouldLeaveThem) {
  for (int seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const auto start = static_cast<double>(dice.between(-9, 9)),
               bound = static_cast<double>(dice.between(-9, 9));
    const auto step = static_cast<double>(dice.between(1, 4));
    const auto fn = static_cast<CompareFn>(dice.between(2, 5));
    const GraphPtr graph = optimized({tensor(f32(), {1})}, [&](const Values& in) {
      return while_loop(
          {scalar(DType::I32, start), in[0]},
          [&](const Values& now) { return compare(fn, now[0], scalar(DType::I32, bound)); },
          [&](const Values& now) {
            return Values{fn <= CompareFn::LessEqual ? step + now[0] : now[0] - step, now[1] * 2};
          });
    });
    EXPECT_TRUE(graph->results[0].constant()) << seed;
  }
}

TEST(Lists, OnlyThoseOfOneLengthAndShapeBecomeDense) {
  Dice dice(7);
  for (int variant = 0; variant < 3; ++variant) {
    const GraphPtr graph = optimized({dice.floats({4}), Tensor::scalar<int32_t>(3)}, [&](const Values& in) {
      const Value list = count_to(
          in[1], apply(ListNew{DType::F32}, {index(variant == 1 ? 0 : 5)}), [&](Value i, Value items) {
            const Value item = variant == 2 ? slice_axis(in[0], 0, index(0), i) : in[0] * cast(i, DType::F32);
            return apply(ListSet{.grow = variant == 1}, {items, cast(i, DType::I64), item});
          });
      return Values{variant == 2 ? apply(ListConcat{}, {list}) : apply(ListStack{}, {list})};
    });
    EXPECT_EQ(count(*graph, Kind::ListSet), variant != 0);
  }
}

TEST(Lists, KeepTheirItemShapeWhenTheLoopTurnsOutEmpty) {
  const GraphPtr graph = optimized({Tensor(DType::F32, {0, 3})}, [](const Values& in) {
    const Value length = size_of(in[0], 0);
    const Value list =
        count_to(cast(length, DType::I32), apply(ListNew{DType::F32}, {length}), [&](Value i, Value items) {
          return apply(ListSet{}, {items, cast(i, DType::I64), gather(in[0], i)});
        });
    return Values{apply(ListStack{}, {list})};
  });
  EXPECT_EQ(graph->results[0].type(), f32({0, 3}));
}

}  // namespace
}  // namespace thaw::test
