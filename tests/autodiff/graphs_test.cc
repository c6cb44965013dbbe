// What differences cannot show: corners, refusals, random numbers, and how much work a gradient is.

#include "autodiff/support.h"
#include "ir/state.h"
#include "ir/stop_gradient.h"
#include "passes/passes.h"

namespace thaw::test {
namespace {

using X = const Values&;

GraphPtr gradients(const Types& types, size_t count, FunctionRef<Value(X)> function) {
  const GraphPtr loss = build(types, [&](X x) { return Values{reduce_all(ReduceFn::Sum, function(x))}; });
  return passes::specialize(*gradients_of(*loss, count), types, reference::folding());
}

std::vector<double> slopes(const std::vector<double>& at, FunctionRef<Value(X)> function) {
  const Type type = f32({std::ssize(at)});
  return to_doubles(reference::run(*gradients({type}, 1, function), {tensor(type, at)})[0]);
}

Value noise() {
  const Random op{Random::Distribution::Uniform, DType::F32, std::make_shared<RandomGenerator>(1, 2)};
  return ir::apply(op, {indices({2})});
}

TEST(Gradients, FollowTensorFlowAtCorners) {
  using List = std::vector<double>;
  EXPECT_EQ(slopes({-1, 0, 1}, [](X x) { return maximum(x[0], 0); }), (List{0, 0, 1}));
  EXPECT_EQ(slopes({0, 3, 6}, [](X x) { return minimum(maximum(x[0], 0), 6); }), (List{0, 1, 0}));
  EXPECT_EQ(slopes({1, 2, 3}, [](X x) { return maximum(x[0], 2); }), (List{0, 1, 1}));
  EXPECT_EQ(slopes({-1, 0, 1}, [](X x) { return abs(x[0]); }), (List{-1, 0, 1}));
  EXPECT_EQ(slopes({4, 1, 4}, [](X x) { return reduce_all(ReduceFn::Max, x[0]); }), (List{0.5, 0, 0.5}));
  EXPECT_EQ(slopes({2, 3}, [](X x) { return x[0] * stop_gradient(x[0]); }), (List{2, 3}));
}

TEST(Gradients, SeeTheRandomNumbersThatALoopDrew) {
  const GraphPtr loss = build({f32({2})}, [](X x) {
    const Value y = while_loop(
        {index(0), x[0]}, [](X v) { return v[0] < 3; },
        [](X v) { return Values{v[0] + 1, v[1] * noise()}; })[1];
    return Values{reduce_all(ReduceFn::Sum, y), y};
  });
  const GraphPtr both = build({f32({2})}, [&](X x) {
    const autodiff::Differentiated all = autodiff::differentiate(*loss, x, 1);
    return Values{all.results[1], all.gradients[0]};
  });
  const Tensors found = reference::run(*both, {tensor(f32({2}), {1, 1})});
  EXPECT_TRUE(matches(found[1], found[0], 1e-6));
}

TEST(Gradients, AreRefusedWhereThereIsNone) {
  const auto opaque = [](Value x) {
    const OriginScope scope(std::make_shared<Origin>(Origin{"head/svd", "Svd"}));
    return ir::apply(Host{"svd", [](std::span<const Type> in) { return Types{in[0]}; },
                          [](std::span<const Tensor> in) { return Tensors{in[0]}; }},
                     {x});
  };
  EXPECT_ERROR(gradients({f32({2})}, 1, [&](X x) { return opaque(x[0]); }), "head/svd");
  EXPECT_EQ(count(*gradients({f32({2}), f32({2})}, 1, [&](X x) { return x[0] * opaque(x[1]); }), Kind::Host),
            1);
  EXPECT_ERROR(gradients({f32({2})}, 1, [](X x) { return cast(cast(x[0], DType::C64) * 2, DType::F32); }),
               "complex");
  EXPECT_ERROR(gradients({f32({2}), flag()}, 1,
                         [](X x) {
                           return if_else(
                               x[1], [&] { return Values{x[0] * noise()}; }, [&] { return Values{x[0]}; })[0];
                         }),
               "random numbers");
  EXPECT_ERROR(gradients_of(*build({f32({2})}, [](X x) { return x; }), 1), "float scalar");
}

TEST(Gradients, LeaveOutTheInputOfTheFirstLayer) {
  const GraphPtr graph = gradients({f32({4, 5}), f32({5, 3}), f32({2, 4})}, 2,
                                   [](X x) { return tanh(matmul(maximum(matmul(x[2], x[0]), 0), x[1])); });
  EXPECT_EQ(count(*graph, Kind::MatMul), 5) << to_string(*graph);
  EXPECT_EQ(count(*graph, Kind::Transpose), 0);
}

TEST(Gradients, OfARecurrentLayerNeedNoListsAndOneProductAStep) {
  const GraphPtr graph = gradients({f32({3, 8}), f32({4, 8}), f32({6, 2, 3})}, 2, [](X x) {
    const Value projected = matmul(x[2], x[0]);
    const auto step = [&](X v) {
      const Value z = squeeze(slice_axis(projected, 0, v[0], index(1)), 0) + matmul(v[1], x[1]);
      const auto gate = [&](int i) { return slice_axis(z, 1, index(4 * i), index(4)); };
      return Values{v[0] + 1, sigmoid(gate(0)) * tanh(gate(1))};
    };
    return while_loop({index(0), zeros(DType::F32, indices({2, 4}))}, [](X v) { return v[0] < 6; }, step)[1];
  });
  SCOPED_TRACE(to_string(*graph));
  EXPECT_EQ(count(*graph, Kind::While), 2);
  EXPECT_EQ(count(*graph, Kind::ListSet) + count(*graph, Kind::Pad), 0);
  // The state and the two gates on the way there, and one gradient on the way back.
  EXPECT_EQ(count(*graph, Kind::UpdateSlice), 4);
  for (const auto& node : graph->nodes) {
    if (node->kind() != Kind::While) continue;
    EXPECT_EQ(count(*node->regions[1], Kind::MatMul), 1);
  }
}

}  // namespace
}  // namespace thaw::test
