// What is proved about a batch's rows must be true of a run.

#include "passes/rows.h"

#include "core/support.h"
#include "ir/composites.h"
#include "ir/item_map.h"

namespace thaw::test {
namespace {

// From [batch, 4, 4] to the same.
struct Layer {
  const char* name;
  bool is_independent;
  Value (*apply)(Value x);
};

Value fixed(const Shape& shape) {
  return cast(reshape(iota(index(element_count(shape))), indices(shape)), DType::F32) * 0.125;
}

Value as_before(Value y) { return reshape(y, indices({-1, 4, 4})); }

// A running sum along the first axis, by a loop over a list.
Value scanned(Value x) {
  const Value items = apply(ListFrom{}, {x}), length = size_of(x, 0);
  const Values last = while_loop(
      {index(0), zeros(DType::F32, shape_of(x, 1, 3)), apply(ListNew{DType::F32}, {length})},
      [&](const Values& now) { return now[0] < length; },
      [&](const Values& now) -> Values {
        const Value sum = now[1] + apply(ListGet{}, {items, now[0]});
        return {now[0] + 1, sum, apply(ListSet{}, {now[2], now[0], sum})};
      });
  return apply(ListStack{}, {last[2]});
}

// Applies `inner` to the two halves of each example, which are [2, 4] and lie a batch apart.
Value in_halves(Value x, FunctionRef<Value(Value)> inner) {
  const Value none = constant(Tensor::zeros(DType::I64, {1, 2}));
  return as_before(batch_to_space(inner(space_to_batch(x, {2}, none)), {2}, none));
}

// Reverses the elements of each item, which the first `axes` axes number.
Value with_items_reversed(Value x, int axes) {
  const Shape item(x.shape().begin() + axes, x.shape().end());
  const auto run = [item](std::span<const Tensor> in) {
    Tensor result = in[0].clone();
    const std::span<float> values = result.values<float>();
    const int64_t size = is_static(item) ? element_count(item) : result.size();
    for (auto first = values.begin(); first != values.end(); first += size) std::reverse(first, first + size);
    return std::vector{result};
  };
  const auto same = [](std::span<const Type> in) { return std::vector{in[0]}; };
  return axes == 0 ? apply(Host{"reverse", same, run}, {x})
                   : apply(Host{"reverse", ItemMap{axes, f32(item)}, run}, {x});
}

const Layer kLayers[] = {
    {"dense", true, [](Value x) { return matmul(x, fixed({4, 4})) + fixed({4}); }},
    {"attention", true, [](Value x) { return matmul(softmax(matmul(x, transpose(x, {0, 2, 1}))), x); }},
    {"folded into the batch", true, [](Value x) { return as_before(softmax(reshape(x, indices({-1, 2})))); }},
    {"own mean", true, [](Value x) { return x - reduce(ReduceFn::Mean, x, {1}, true); }},
    {"sliced and joined", true,
     [](Value x) {
       return concat({slice_axis(x, 1, index(1), index(3)), slice_axis(x, 1, index(0), index(1))}, 1);
     }},
    {"scan over time", true,
     [](Value x) { return as_before(transpose(scanned(transpose(x, {1, 0, 2})), {1, 0, 2})); }},
    {"embedding", true, [](Value x) { return gather(fixed({4, 4}), apply(ArgReduce{true, 2}, {x})); }},
    {"convolution", true,
     [](Value x) {
       return as_before(
           apply(Conv{{{1, 1}, {1, 1}, true, {0, 0}, {0, 0}}}, {expand_dims(x, 3), fixed({3, 3, 1, 1})}));
     }},
    {"dilated", true,
     [](Value x) {
       return in_halves(x,
                        [](Value y) { return reshape(softmax(reshape(y, indices({-1, 8}))), shape_of(y)); });
     }},
    {"host op on each row", true, [](Value x) { return with_items_reversed(x, 1); }},

    {"host op on the batch", false, [](Value x) { return with_items_reversed(x, 0); }},
    {"pieces taken for examples", false,
     [](Value x) { return as_before(space_to_batch(x, {2}, constant(Tensor::zeros(DType::I64, {1, 2})))); }},
    {"examples taken for pieces", false,
     [](Value x) { return in_halves(x, [&](Value y) { return y + reshape(x, shape_of(y)); }); }},
    {"batch's mean", false, [](Value x) { return x - reduce(ReduceFn::Mean, x, {0}, true); }},
    {"divided by the count", false, [](Value x) { return x / cast(size_of(x, 0), DType::F32); }},
    {"positions", false,
     [](Value x) { return x + reshape(cast(iota(size_of(x, 0)), DType::F32), indices({-1, 1, 1})); }},
    {"running sum", false, [](Value x) { return apply(Cumulative{ReduceFn::Sum, 0}, {x}); }},
    {"scan over the batch", false, [](Value x) { return as_before(scanned(x)); }},
    {"scrambled", false, [](Value x) { return as_before(transpose(x, {1, 0, 2})); }},
    {"reversed", false,
     [](Value x) {
       return apply(Slice{{-1, 1, 1}}, {x, make_shape({size_of(x, 0) - 1, indices({0, 0})}), shape_of(x)});
     }},
    {"first row", false, [](Value x) { return x + slice_axis(x, 0, index(0), index(1)); }},
    {"all pairs", false,
     [](Value x) {
       const Value flat = reshape(x, indices({-1, 16}));
       return as_before(matmul(softmax(matmul(flat, transpose(flat, {1, 0})) * 0.01), flat));
     }},
    {"branch on the count", false,
     [](Value x) {
       return if_else(size_of(x, 0) > 2, [&] { return Values{x + 1}; }, [&] { return Values{x}; })[0];
     }},
};

bool gives_the_same_row_by_row(const Graph& graph) {
  constexpr int kRows = 3, kRowSize = 16;
  std::vector<double> numbers(kRows * kRowSize);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = std::sin(static_cast<double>(i * i));
  std::vector<double> alone;
  for (auto row = numbers.begin(); row != numbers.end(); row += kRowSize)
    std::ranges::copy(to_doubles(reference::run(graph, {tensor(f32({1, 4, 4}), {row, row + kRowSize})})[0]),
                      std::back_inserter(alone));
  const Type batch = f32({kRows, 4, 4});
  return matches(reference::run(graph, {tensor(batch, numbers)})[0], tensor(batch, alone), 1e-5);
}

TEST(Rows, AreProvedIndependentJustWhereTheyAre) {
  for (const Layer& layer : kLayers) {
    const GraphPtr graph =
        build({f32({kUnknown, 4, 4})}, [&](const Values& x) { return Values{layer.apply(x[0])}; });
    EXPECT_EQ(passes::has_independent_rows(*graph), layer.is_independent) << layer.name;
    EXPECT_EQ(gives_the_same_row_by_row(*graph), layer.is_independent) << layer.name;
  }
}

TEST(Rows, AreIndependentThroughAPairOfLayersIfTheyAreThroughEach) {
  for (const Layer& first : kLayers) {
    for (const Layer& second : kLayers) {
      const GraphPtr graph = build({f32({kUnknown, 4, 4})}, [&](const Values& x) {
        return Values{second.apply(first.apply(x[0])) + x[0]};
      });
      EXPECT_EQ(passes::has_independent_rows(*graph), first.is_independent && second.is_independent)
          << first.name << ", " << second.name;
    }
  }
}

TEST(Rows, AreNotIndependentOfAHostOpWithState) {
  for (const auto effect : {Host::Effect::Reads, Host::Effect::Writes}) {
    const Host op{"count", [](std::span<const Type>) { return Types{f32()}; }, {}, effect};
    const GraphPtr graph =
        build({f32({kUnknown})}, [&](const Values& x) { return Values{x[0] + apply(op, {})}; });
    EXPECT_EQ(passes::has_independent_rows(*graph), effect == Host::Effect::Reads);
  }
}

TEST(Rows, MustAllBeThereAndLineUpWithNoSetting) {
  const auto is_proved = [](const Types& params, Body body) {
    return passes::has_independent_rows(*build(params, body));
  };
  const auto sum = [](const Values& x) { return Values{x[0] + x[1]}; };
  EXPECT_TRUE(is_proved({f32({kUnknown, kUnknown}), f32()}, sum));
  EXPECT_TRUE(is_proved({f32({kUnknown, kUnknown}), f32({kUnknown, 1})}, sum));
  EXPECT_FALSE(is_proved({f32({kUnknown, 1}), f32({kUnknown})}, sum));
  EXPECT_FALSE(is_proved({f32({kUnknown}), f32({3})}, sum));
  EXPECT_FALSE(is_proved({f32({kUnknown, 4})},
                         [](const Values& x) { return Values{reshape(x[0], indices({-1, 2}))}; }));
}

}  // namespace
}  // namespace thaw::test
