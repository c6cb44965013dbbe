// Inference, the tracer, the verifier and the text form.

#include "core/support.h"
#include "ir/composites.h"
#include "ir/state.h"

namespace thaw::test {
namespace {

constexpr int64_t N = kUnknown;

struct Inference {
  Types params;
  Value (*make)(const Values& x);
  std::string outcome;  // The result's type, or a part of the error.
};

const Window kSame{{2, 2}, {1, 1}, true};
const Window kValid{{1, 1}, {2, 2}, false, {0, 0}, {0, 0}};

#define OF(expression) [](const Values& x) { return expression; }

TEST(Inference, GivesTypesOrNamesTheFault) {
  const Inference cases[] = {
      {{f32({N, 1, 3}), f32({4, N})}, OF(x[0] + x[1]), "float32[?,4,3]"},
      {{f32({2}), f32({3})}, OF(x[0] * x[1]), "[2] and [3] do not broadcast"},
      {{f32(), i32()}, OF(x[0] - x[1]), "one dtype, but are float32 and int32"},
      {{i32()}, OF(exp(x[0])), "exp is not defined for int32"},
      {{f32({6, 4})}, OF(reshape(x[0], indices({-1, 3}))), "float32[8,3]"},
      {{f32({0, 6})}, OF(reshape(x[0], indices({0, -1, 2}))), "float32[0,3,2]"},
      {{f32({6, 4})}, OF(reshape(x[0], indices({-1, 5}))), "cannot reshape [6,4] to [-1,5]"},
      {{f32({N})}, OF(reshape(x[0], indices({-1, -1}))), "cannot reshape"},
      {{f32({N}), i64({N})}, OF(reshape(x[0], x[1])), "must be known before the run"},
      {{f32({N, 7, 3})},
       OF(reshape(x[0], make_shape({size_of(x[0], 0), size_of(x[0], 1) * 3}))),
       "float32[?,21]"},
      {{f32({N, 7})}, OF(zeros(DType::I32, reverse(cast(shape_of(x[0]), DType::I32) * 2, 0))), "int32[14,?]"},
      {{f32()}, OF(broadcast(x[0], indices({INT64_MAX, 4}))), "too many elements"},
      {{f32({2, 3})}, OF(transpose(x[0], {1, 1})), "axis 1 occurs twice"},
      {{f32({5})}, OF(slice(x[0], indices({4}), indices({3}), {-2})), "float32[3]"},
      {{f32({5})}, OF(slice(x[0], indices({1}), indices({3}), {2})), "lies outside the shape [5]"},
      {{f32({5})}, OF(slice(x[0], indices({1}), indices({3}), {INT64_MAX})), "lies outside"},
      {{f32({5})}, OF(slice(x[0], indices({99}), indices({0}))), "float32[0]"},
      {{f32({N, 2}), f32({3, 5})}, OF(concat(x, -1)), "float32[3,7]"},
      {{f32({4, 2}), f32({3, 5})}, OF(concat(x, 1)), "cannot join"},
      {{f32({2})},
       OF(pad(x[0], constant(tensor(i64({1, 2}), {2, 0})), scalar(DType::F32, 0), Pad::Mode::Reflect)),
       "too short"},
      {{f32({2, 9, 4}), i32({2, 5, 6})}, OF(gather(x[0], x[1], 1, 1)), "float32[2,5,6,4]"},
      {{f32({2, 9}), i32({5, 3})}, OF(gather_nd(x[0], x[1])), "3 coordinates cannot address"},
      {{f32({4, 9}), i32({5, 1}), f32({5, 8})}, OF(scatter(x[0], x[1], x[2])), "the indices address [5,9]"},
      {{f32({N, 2})}, OF(bitcast(x[0], DType::C64)), "complex64[?]"},
      {{f32({2, 0})}, OF(apply(ArgReduce{true, 1}, {x[0]})), "is empty"},
      {{f32({3})}, OF(apply(Sort{true}, {x[0], index(4)})), "the first 4 of 3"},
      {{f32({N, 1, 3, 4}), f32({5, 2, 4})},
       OF(matmul(x[0], x[1], {.transpose_b = true})),
       "float32[?,5,3,2]"},
      {{f32({3, 4}), f32({3, 4})}, OF(matmul(x[0], x[1])), "cannot multiply"},
      {{f32({N, 7, N, 6}), f32({3, 3, 2, 9})}, OF(ir::apply(Conv{kSame, 3}, x)), "float32[?,4,?,9]"},
      {{f32({1, 7, 7, 6}), f32({3, 3, 2, 9})},
       OF(ir::apply(Conv{kSame}, x)),
       "6 channels, but the filter takes 2"},
      {{f32({1, 4, 7, 1}), f32({3, 3, 1, 1})}, OF(ir::apply(Conv{kValid}, x)), "float32[1,0,3,1]"},
      {{f32({1, 3, 7, 1}), f32({3, 3, 1, 1})}, OF(ir::apply(Conv{kValid}, x)), "size 5 does not fit"},
      {{f32({1, 3, 3, 1}), f32({3, 3, 1, 1})},
       OF(apply(ConvTranspose{{kSame}}, {x[0], x[1], indices({1, 7, 6, 1})})),
       "its gradient is"},
      {{f32({N, 5, 3})},
       OF(space_to_batch(x[0], {2}, constant(tensor(i32({1, 2}), {1, 2})))),
       "float32[?,4,3]"},
      {{f32({2, 3})},
       OF(apply(ListSet{}, {apply(ListNew{DType::F32, Shape{N, 3}}, {index(4)}), index(1), x[0]})),
       "list<4 x float32[2,3]>"},
      {{f32({2, 3})},
       OF(apply(ListGet{}, {apply(ListFrom{}, {x[0]}), index(2)})),
       "out of range for a list of 2"},
      {{f32({2, 3})}, OF(exp(apply(ListFrom{}, {x[0]}))), "expected a tensor, but got list"},
  };
  for (const Inference& row : cases) {
    std::string type;
    const std::string error = error_of([&] {
      type = to_string(
          build(row.params, [&](const Values& in) { return Values{row.make(in)}; })->results[0].type());
    });
    EXPECT_NE((type + error).find(row.outcome), std::string::npos)
        << type << error << " lacks " << row.outcome;
  }
}

TEST(Tracer, FoldsWeightsButNotLargeSplats) {
  const GraphPtr graph = build({}, [](const Values&) -> Values {
    const Value weights =
        transpose(cast(constant(Tensor::zeros(DType::U8, {1000, 1000})), DType::F32) * 0.5, {1, 0});
    return {weights, zeros(DType::F32, indices({8, 8})), zeros(DType::F32, indices({4096, 4096}))};
  });
  EXPECT_TRUE(graph->results[0].constant());
  EXPECT_TRUE(graph->results[1].constant());
  EXPECT_FALSE(graph->results[2].constant());
}

TEST(Tracer, AnEmptyResultStillChecksItsInput) {
  const GraphPtr graph =
      build({f32({N})}, [](const Values& in) { return Values{reshape(in[0], indices({0}))}; });
  EXPECT_TRUE(
      fails_with("cannot reshape [1] to [0]", [&] { reference::run(*graph, {tensor(f32({1}), {5})}); }));
}

TEST(Tracer, CanKeepWhatItFolds) {
  const GraphPtr graph =
      build({}, [](const Values&) { return Values{index(2) + 3}; }, reference::folding(true));
  EXPECT_EQ(count(*graph, Kind::Binary), 1);
  EXPECT_EQ(graph->results[0].constant()->item<int64_t>(), 5);
}

TEST(Tracer, FoldsShortLoopsOnly) {
  for (const double limit : {10.0, 1e15}) {
    const GraphPtr graph = build({}, [&](const Values&) {
      return while_loop(
          {index(0)}, [&](const Values& i) { return i[0] < limit; },
          [](const Values& i) { return Values{i[0] + 1}; });
    });
    EXPECT_EQ(count(*graph, Kind::While), limit > 10);
  }
}

TEST(Tracer, DropsIdentitiesAndDeadCodeButNotEffects) {
  const GraphPtr graph = build({f32({2, 3})}, [](const Values& in) {
    exp(in[0]);
    check(in[0] > 0, "must be positive");
    const Value flat = flatten(cast(transpose(in[0], {0, 1}), DType::F32));
    return Values{
        slice_axis(broadcast(reshape(flat, indices({2, 3})), indices({2, 3})), 0, index(0), index(2))};
  });
  EXPECT_EQ(graph->results[0], graph->params[0]);
  EXPECT_EQ(count(*graph, Kind::Unary) + count(*graph, Kind::Reshape), 0);
  EXPECT_EQ(count(*graph, Kind::Check), 1);
}

TEST(Tracer, ALoopCarriesOnlyWhatChangesAndIsNeeded) {
  const GraphPtr graph = build({i64(), f32({2})}, [](const Values& in) {
    const Values initial{index(0), in[1], in[0], indices({2, 1}), in[1]};
    const Values finals = while_loop(
        initial, [](const Values& now) { return now[0] < now[2]; },
        [](const Values& now) {
          EXPECT_EQ(reshape(now[4], now[3]).shape(), Shape({2, 1}));
          const Values limit =
              if_else(now[0] > 1, [&] { return Values{now[2]}; }, [&] { return Values{now[2]}; });
          return Values{now[0] + 1, concat({now[1], now[1]}, 0), limit[0], now[3], now[4] * 2};
        });
    return Values{finals[1], finals[2]};
  });
  EXPECT_EQ(first(*graph, Kind::While).types, Types({i64(), f32({N})}));
  EXPECT_EQ(graph->results[1], graph->params[0]);
  EXPECT_EQ(reference::run(*graph, {Tensor::scalar<int64_t>(3), tensor(f32({2}), {1, 2})})[0].size(), 16);
}

TEST(Tracer, AValueThatChangesOnlyLaterIsStillCarried) {
  const GraphPtr graph = build({i64()}, [](const Values& in) {
    const Value zero = index(0);
    return while_loop(
        {zero, zero, zero}, [&](const Values& now) { return now[2] < in[0]; },
        [](const Values& now) { return Values{now[1], now[2], now[2] + 1}; });
  });
  EXPECT_EQ(reference::run(*graph, {Tensor::scalar<int64_t>(5)})[0].item<int64_t>(), 3);
}

TEST(Tracer, BranchesCaptureThroughEveryLevelAndLoseUnusedResults) {
  const GraphPtr graph = build({flag(), f32(), f32()}, [](const Values& in) {
    const Value two = scalar(DType::F32, 2);
    const auto inner = [&] {
      return if_else(
          in[1] > 0, [&] { return Values{exp(in[2]), in[1] * two}; }, [&] { return Values{two, two}; });
    };
    return Values{if_else(in[0], inner, [&] { return Values{in[2], -in[1]}; })[1]};
  });
  EXPECT_EQ(first(*graph, Kind::If).inputs, Values({graph->params[0], graph->params[1], graph->params[1]}));
  EXPECT_EQ(count(*graph, Kind::Unary), 1);
  EXPECT_EQ(reference::run(*graph, {Tensor::scalar(true), Tensor::scalar(4.f), Tensor::scalar(0.f)})[0]
                .item<float>(),
            8);
}

TEST(Tracer, AFaultyRegionFailsOnlyIfItRuns) {
  for (int place = 0; place < 3; ++place) {
    const GraphPtr graph = build({flag(), f32({3})}, [&](const Values& in) {
      const auto good = [&] { return Values{in[1]}; };
      const auto faulty = [&] {
        const OriginScope scope(std::make_shared<Origin>(Origin{"bad", "Reshape"}));
        return Values{reshape(in[1], indices({2}))};
      };
      if (place < 2) return place == 0 ? if_else(in[0], faulty, good) : if_else(~in[0], good, faulty);
      return while_loop(
          {in[1]}, [&](const Values&) { return in[0]; }, [&](const Values&) { return faulty(); });
    });
    const Tensor x = tensor(f32({3}), {1, 2, 3});
    EXPECT_TRUE(matches(reference::run(*graph, {Tensor::scalar(false), x})[0], x));
    EXPECT_EQ(error_of([&] { reference::run(*graph, {Tensor::scalar(true), x}); }),
              "cannot reshape [3] to [2] (at \"bad\", Reshape)");
  }
}

Value nest(int depth, Value x) {
  if (depth == 0) return x + 1;
  const OriginScope scope(std::make_shared<Origin>(Origin{std::to_string(depth), "While"}));
  return while_loop(
      {index(0), x}, [](const Values& now) { return now[0] < 1; },
      [&](const Values& now) { return Values{now[0] + 1, nest(depth - 1, now[1])}; })[1];
}

TEST(Tracer, HandlesDeepNestsAndRefusesDeeperOnes) {
  const GraphPtr graph = build({f32()}, [](const Values& in) { return Values{nest(40, in[0])}; });
  EXPECT_EQ(reference::run(*graph, {Tensor::scalar(1.f)})[0].item<float>(), 2);
  EXPECT_TRUE(fails_with("nested more than",
                         [] { build({f32()}, [](const Values& in) { return Values{nest(200, in[0])}; }); }));
}

TEST(Tracer, HandlesLongChains) {
  constexpr int kLength = 100'000;
  const GraphPtr chain = build({i64()}, [](Values x) {
    const Value one = index(1);
    for (int i = 0; i < kLength; ++i) x[0] = x[0] + one;
    return x;
  });
  const GraphPtr copy = build({i64()}, [&](const Values& in) { return replay(*chain, in); });
  EXPECT_EQ(reference::run(*copy, {Tensor::scalar<int64_t>(0)})[0].item<int64_t>(), kLength);
}

TEST(Verifier, RejectsDamagedGraphs) {
  const std::pair<void (*)(Graph&), std::string> damages[] = {
      {[](Graph& graph) { graph.nodes[1]->types[0].shape = {3}; }, "inferred types"},
      {[](Graph& graph) { graph.nodes[1]->inputs[0] = graph.results[0]; }, "before it is defined"},
      {[](Graph& graph) { graph.nodes[2]->id = 7; }, "misnumbered"},
      {[](Graph& graph) { graph.results[0].index = 1; }, "not its own"},
  };
  for (const auto& [damage, message] : damages) {
    const GraphPtr graph = build({f32({2})}, [](const Values& in) { return Values{-exp(in[0])}; });
    damage(const_cast<Graph&>(*graph));
    EXPECT_TRUE(fails_with(message, [&] { verify(*graph); }));
  }
}

TEST(Text, ShowsRegionsWithOuterNames) {
  const GraphPtr graph = build({i32(), f32({N})}, [](const Values& in) {
    const Value sum = reduce_all(ReduceFn::Sum, in[1]);
    return if_else(in[0] > 2, [&] { return Values{sum * 0.5}; }, [&] { return Values{sum}; });
  });
  EXPECT_EQ(to_string(*graph), R"(graph(%0: int32[], %1: float32[?]) {
  %2: float32[] = reduce sum axes=[0] (%1)
  %3: bool[] = greater (%0, 2)
  %4: float32[] = if (%3)
    then() {
      %5: float32[] = mul (%2, 0.5)
      return %5
    }
    else() {
      return %2
    }
  return %4
}
)");
}

}  // namespace
}  // namespace thaw::test
