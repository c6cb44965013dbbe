// Every rule against central differences in float64: with known sizes, with unknown ones, and specialised.

#include <set>

#include "autodiff/support.h"
#include "ir/composites.h"
#include "ir/lstm.h"
#include "ir/training.h"
#include "passes/passes.h"

namespace thaw::test {
namespace {

using X = const Values&;

// Inputs are drawn from (0.15, 0.85), where every function but acosh is defined.
struct Case {
  std::string name;
  std::vector<Shape> shapes;
  std::function<Value(X)> function;
  bool needs_sizes = false;
  double step = 1e-6;
  double tolerance = 1e-7;
};
using Cases = std::vector<Case>;

Value ints(const Shape& shape, const std::vector<int64_t>& values) {
  return constant(Tensor::of(shape, values));
}
Value sum(Value x) { return reduce_all(ReduceFn::Sum, x); }
Value get(Value list, Value i) { return ir::apply(ListGet{}, {list, i}); }
Value set(Value list, Value i, Value x, bool grow = false) { return ir::apply(ListSet{grow}, {list, i, x}); }
Value rows(Value x) { return ir::apply(ListFrom{}, {x}); }
Value stacked(Value list) { return ir::apply(ListStack{}, {list}); }
Value blank(Value length) { return ir::apply(ListNew{DType::F64, std::nullopt}, {length}); }

// The body's first value is the iteration, which it does not return.
Values repeat(Value count, Values initial, Body body) {
  initial.insert(initial.begin(), index(0));
  return while_loop(
      initial, [&](X v) { return v[0] < count; },
      [&](X v) {
        Values next = body(v);
        next.insert(next.begin(), v[0] + 1);
        return next;
      });
}

void add_pointwise(Cases& cases) {
  for (int i = 0; i <= static_cast<int>(UnaryFn::Atanh); ++i) {
    const auto fn = static_cast<UnaryFn>(i);
    if (fn == UnaryFn::Not || fn == UnaryFn::Popcount) continue;
    const double shift = fn == UnaryFn::Acosh ? 1 : fn <= UnaryFn::Round ? -0.5 : 0;
    cases.push_back(
        {std::string(name_of(fn)), {{2, 3}}, [=](X x) { return unary(fn, x[0] + shift) * x[0]; }});
  }
  for (int i = 0; i <= static_cast<int>(BinaryFn::Atan2); ++i) {
    const auto fn = static_cast<BinaryFn>(i);
    cases.push_back(
        {std::string(name_of(fn)), {{2, 1, 3}, {4, 1}}, [=](X x) { return binary(fn, x[0], x[1]); }});
  }
  const Cases others = {
      {"negative_mod",
       {{5}, {5}},
       [](X x) { return floor_mod(-x[0], x[1]) + binary(BinaryFn::Mod, -x[0], x[1]); }},
      {"relu6", {{12}}, [](X x) { return minimum(maximum(x[0] * 30 - 12, 0), 6); }},
      {"select", {{2, 3}, {3}}, [](X x) { return select(x[0] > 0.5, x[0], x[1]); }},
      {"cast", {{4}}, [](X x) { return cast(cast(x[0], DType::F32) * 3, DType::F64); }, false, 0.01, 1e-4},
      {"unused", {{2}, {3}}, [](X x) { return x[0]; }},
  };
  cases.insert(cases.end(), others.begin(), others.end());
}

Cases movement_cases() {
  const auto padded = [](Pad::Mode mode) {
    return [=](X x) { return pad(x[0], ints({2, 2}, {1, 2, 0, 1}), x[1], mode); };
  };
  const auto band = [](Value x, int axis, int start, int size) {
    return flatten(slice_axis(x, axis, index(start), index(size)));
  };
  return {
      {"reshape", {{2, 3, 4}}, [](X x) { return reshape(transpose(x[0], {1, 2, 0}), indices({4, -1})); }},
      {"broadcast", {{3, 1}}, [](X x) { return broadcast(x[0], indices({2, 3, 4})); }},
      {"slice",
       {{5, 4}},
       [](X x) { return slice(x[0], indices({4, 0}), indices({2, 2}), {-2, 3}) * sum(x[0]); }},
      {"bands",
       {{3, 6}},
       [=](X x) {
         return concat({band(x[0], 1, 4, 1), band(x[0], 1, 1, 2), band(x[0], 1, 2, 3), band(x[0], 0, 1, 1)},
                       0);
       }},
      {"update_slice",
       {{5, 4}, {2, 2}},
       [](X x) { return ir::apply(UpdateSlice{{2, -1}}, {x[0], x[1], indices({1, 3})}); }},
      {"concat", {{2, 3}, {2, 1}}, [](X x) { return concat({x[0], x[1], x[0]}, 1); }},
      {"pad", {{3, 2}, {}}, padded(Pad::Mode::Constant)},
      {"reflect", {{3, 2}, {}}, padded(Pad::Mode::Reflect)},
      {"symmetric", {{3, 2}, {}}, padded(Pad::Mode::Symmetric)},
      {"embedding",
       {{4, 3}},
       [](X x) { return gather(x[0], ints({2, 2}, {3, 0, 3, 1})) * gather(x[0], index(0)); }},
      {"gather", {{2, 2, 3}}, [](X x) { return gather(x[0], ints({2, 2}, {2, 2, 0, 1}), 2, 1); }},
      {"gather_nd", {{2, 3, 2}}, [](X x) { return gather_nd(x[0], ints({3, 2}, {1, 2, 0, 0, 1, 2})); }},
      {"sort", {{2, 5}}, [](X x) { return emit(Sort{true}, {x[0], index(3)})[0]; }},
  };
}

void add_reductions(Cases& cases) {
  using enum BinaryFn;
  // Makes zeros that the differences still move, which a rule for products must not divide by.
  const auto with_zeros = [](Value x, const std::vector<int64_t>& where) {
    const Tensor drawn = draw(x.rank() == 1 ? Shape{std::ssize(where)} : Shape{2, std::ssize(where) / 2}, 0);
    return x - constant(drawn) * cast(ints(drawn.shape(), where), DType::F64);
  };
  for (const std::optional<BinaryFn> fn :
       {std::optional<BinaryFn>(), {Add}, {Sub}, {Mul}, {Div}, {Min}, {Max}}) {
    cases.push_back({"scatter_" + std::string(fn ? name_of(*fn) : "set"), {{4, 2}, {3, 2}}, [=](X x) {
                       return scatter(x[1], ints({4, 1}, {2, -1, 0, 2}), x[0], {fn, true});
                     }});
  }
  cases.push_back({"scatter_zeros", {{5}, {3}}, [=](X x) {
                     return scatter(x[1], ints({5, 1}, {0, 0, 1, 1, 1}), with_zeros(x[0], {1, 0, 1, 1, 0}),
                                    {Mul});
                   }});
  cases.push_back({"prod_zeros", {{2, 3}}, [=](X x) {
                     return reduce(ReduceFn::Prod, with_zeros(x[0], {0, 1, 0, 1, 0, 1}), {1});
                   }});
  for (int i = 0; i <= static_cast<int>(ReduceFn::Mean); ++i) {
    const auto fn = static_cast<ReduceFn>(i);
    const std::string name(name_of(fn));
    cases.push_back({"reduce_" + name, {{2, 3, 2}}, [=](X x) {
                       return sum(reduce(fn, x[0], {1}, true)) * reduce(fn, x[0], {0, 2});
                     }});
    for (int form = 0; form < 4 && fn != ReduceFn::Mean; ++form) {
      cases.push_back({fmt::format("cumulative_{}_{}", name, form), {{2, 5}}, [=](X x) {
                         const Value in =
                             fn == ReduceFn::Prod ? with_zeros(x[0], {0, 1, 0, 1, 0, 0, 0, 0, 0, 0}) : x[0];
                         return tanh(ir::apply(Cumulative{fn, 1, form % 2 == 1, form >= 2}, {in}));
                       }});
    }
  }
}

void add_heavy(Cases& cases) {
  for (int form = 0; form < 4; ++form) {
    const MatMul how{form % 2 == 1, form >= 2};
    const Shape a = how.transpose_a ? Shape{3, 2} : Shape{2, 3},
                b = how.transpose_b ? Shape{4, 3} : Shape{3, 4};
    const auto product = [=](X x) { return matmul(x[0], x[1], how); };
    cases.push_back({fmt::format("matmul_{}", form), {a, b}, product});
    cases.push_back({fmt::format("shared_matmul_{}", form), {{2, a[0], a[1]}, b}, product});
    cases.push_back({fmt::format("batch_matmul_{}", form), {{2, 1, a[0], a[1]}, {3, b[0], b[1]}}, product});
  }
  const Window strided{{2, 1}, {1, 1}, true}, dilated{{1, 1}, {2, 1}, false, {1, 0}, {0, 1}};
  const Shape image{2, 4, 3, 2}, result{2, 2, 3, 3}, filter{3, 2, 2, 3};
  const Conv conv{strided};
  for (const ReduceFn fn : {ReduceFn::Max, ReduceFn::Mean, ReduceFn::Sum}) {
    cases.push_back({"pool_" + std::string(name_of(fn)), {image}, [=](X x) {
                       return ir::apply(Pool{fn, {3, 2}, strided}, x);
                     }});
  }
  for (int form = 0; form < 6; ++form) {
    const Resample op{static_cast<Resample::Method>(form % 2), static_cast<Resample::Grid>(form / 2)};
    // It takes only float32, but is linear.
    cases.push_back(
        {fmt::format("resample_{}", form),
         {image},
         [=](X x) { return cast(ir::apply(op, {cast(x[0], DType::F32), indices({3, 5})}), DType::F64); },
         false,
         1,
         1e-5});
  }
  const auto u32 = [](double value) { return scalar(DType::U32, value); };
  const Cases others = {
      {"conv", {image, filter}, [=](X x) { return ir::apply(conv, x); }},
      {"grouped_conv", {image, {2, 2, 1, 4}}, [=](X x) { return ir::apply(Conv{dilated, 2}, x); }},
      {"conv_transpose",
       {result, filter},
       [=](X x) { return ir::apply(ConvTranspose{conv}, {x[0], x[1], indices(image)}); }},
      {"conv_filter_grad",
       {image, result},
       [=](X x) { return ir::apply(ConvFilterGrad{conv}, {x[0], x[1], indices(filter)}); }},
      {"pool_grad",
       {image, {2, 2, 3, 2}},
       [=](X x) { return ir::apply(PoolGrad{{ReduceFn::Mean, {3, 2}, strided}}, x); }},
      {"dilate", {image, {2, 2, 2}}, [=](X x) { return ir::apply(Dilate{strided}, x); }, true},
      {"softmax", {{2, 4}}, [](X x) { return softmax(x[0]); }},
      {"log_softmax", {{2, 4}}, [](X x) { return log_softmax(x[0]); }},
      {"lstm",
       {{3, 2, 8}, {2, 8}},
       [](X x) { return lstm(reshape(x[0], indices({3, 2, 8})), reshape(x[1], indices({2, 8}))); }},
      {"lstm of one step",
       {{1, 2, 8}, {2, 8}},
       [](X x) { return lstm(reshape(x[0], indices({1, 2, 8})), reshape(x[1], indices({2, 8}))); }},
      {"dropout", {{3, 4}}, [=](X x) { return dropout(x[0], u32(7), u32(100), 0.4); }},
      {"blocks",
       {{1, 3, 2}},
       [](X x) {
         return batch_to_space(exp(space_to_batch(x[0], {2}, ints({1, 2}, {1, 0}))), {2},
                               ints({1, 2}, {0, 2}));
       }},
      {"composite",
       {{3}, {3}},
       [](X x) {
         const Values both = composite(CompositeFn::Adam, {x[0], x[1], x[0]},
                                       [](X v) { return Values{v[0] * v[1], exp(v[2])}; });
         return both[0] + both[1];
       }},
  };
  cases.insert(cases.end(), others.begin(), others.end());
}

Cases list_cases() {
  return {
      {"list_items",
       {{3, 2}, {2}},
       [](X x) {
         const Value list = rows(x[0]), changed = set(list, index(1), x[1] * get(list, index(1)));
         return stacked(changed) * get(list, index(0)) + stacked(list);
       }},
      {"list_sizes",
       {{3, 2}, {2}},
       [](X x) {
         return stacked(set(ir::apply(ListResize{}, {rows(x[0]), index(2)}), index(3), x[1], true));
       }},
      {"list_concat",
       {{1, 2}, {3, 2}},
       [](X x) {
         return emit(ListConcat{}, {set(set(blank(index(2)), index(0), x[0]), index(1), x[1])})[0];
       }},
  };
}

Cases control_cases() {
  const auto branching = [](double limit) {
    return [=](X x) {
      const Value list = rows(x[1]);
      return if_else(
          sum(x[0]) > limit, [&] { return Values{x[0] * get(list, index(1))}; },
          [&] { return Values{exp(x[0])}; })[0];
    };
  };
  const auto powers = [](int count) {
    return [=](X x) {
      return repeat(index(count), {x[0]}, [&](X v) { return Values{tanh(matmul(v[1], x[1]))}; })[1];
    };
  };
  return {
      {"then", {{2}, {3, 2}}, branching(0)},
      {"else", {{2}, {3, 2}}, branching(9)},
      {"loop", {{2, 3}, {3, 3}}, powers(4)},
      {"loop_once", {{2, 3}, {3, 3}}, powers(1)},
      {"loop_until",
       {{1, 3}, {3, 3}},
       [](X x) {
         const Values end = while_loop(
             {x[0], index(0), blank(index(0))}, [](X v) { return sum(v[0]) < 20; },
             [&](X v) {
               return Values{v[0] + matmul(v[0], x[1], {false, true}), v[1] + 1,
                             set(v[2], v[1], v[0] * v[0], true)};
             });
         return stacked(end[2]) * 0.01;
       }},
      {"loop_not_entered",
       {{1, 3}, {3, 3}},
       [](X x) {
         return while_loop(
             {x[0]}, [](X v) { return sum(v[0]) < 0; }, [&](X v) { return Values{matmul(v[0], x[1])}; })[0];
       }},
      {"loop_swaps",
       {{2}, {2}},
       [](X x) {
         return repeat(index(3), {zeros_like(x[0]), x[0], x[0]},
                       [&](X v) { return Values{v[2] * v[3] + v[1], v[3], exp(x[1])}; })[1];
       }},
      {"loop_grows",
       {{2}},
       [](X x) {
         return repeat(index(3), {x[0]}, [&](X v) { return Values{concat({tanh(v[1]), x[0]}, 0)}; })[1];
       }},
      {"loop_slices",
       {{4, 2}},
       [](X x) {
         return repeat(index(3), {take(x[0], 0, 0)}, [&](X v) {
           return Values{v[1] * gather(x[0], v[0]) +
                         reduce(ReduceFn::Sum, slice_axis(x[0], 0, v[0], index(2)), {0})};
         })[1];
       }},
      {"loop_rows",
       {{3, 2, 2}, {2, 2}},
       [](X x) {
         return repeat(index(3), {x[1]}, [&](X v) {
           const Value row = squeeze(slice_axis(x[0], 0, v[0], index(1)), 0);
           return Values{tanh(matmul(v[1], x[1]) + row) * gather(x[0], v[0])};
         })[1];
       }},
      {"loop_reads_its_list",
       {{4, 2}},
       [](X x) {
         return stacked(repeat(index(3), {rows(x[0])}, [&](X v) {
           return Values{set(v[1], v[0] + 1, get(v[1], v[0]) * get(v[1], v[0] + 1))};
         })[1]);
       }},
      {"recurrent",
       {{3, 2, 2}, {4, 4}},
       [](X x) {
         const Value inputs = rows(x[0]), steps = size_of(x[0], 0);
         const Values end = repeat(steps, {zeros_like(take(x[0], 0, 0)), blank(steps)}, [&](X v) {
           const Value z = matmul(get(inputs, v[0]), slice_axis(x[1], 0, index(0), index(2))) +
                           matmul(v[1], slice_axis(x[1], 0, index(2), index(2)));
           const Value h =
               sigmoid(slice_axis(z, 1, index(0), index(2))) * tanh(slice_axis(z, 1, index(2), index(2)));
           return Values{h, set(v[2], v[0], h)};
         });
         return stacked(end[2]) + end[1];
       }},
      {"nested",
       {{2, 2}, {2, 2}},
       [](X x) {
         return stacked(repeat(index(2), {rows(x[0])}, [&](X outer) {
           return Values{repeat(outer[0] + 1, {outer[1]}, [&](X v) {
             const Value row = get(v[1], v[0]);
             return if_else(
                 equal(v[0], 0), [&] { return Values{set(v[1], v[0], row * row)}; },
                 [&] { return Values{set(v[1], v[0], flatten(matmul(expand_dims(row, 0), x[1])))}; });
           })[1]};
         })[1]);
       }},
  };
}

const Cases& all_cases() {
  static const Cases all = [] {
    Cases cases;
    for (const Cases& more : {movement_cases(), list_cases(), control_cases()})
      cases.insert(cases.end(), more.begin(), more.end());
    add_pointwise(cases);
    add_reductions(cases);
    add_heavy(cases);
    return cases;
  }();
  return all;
}

// Weighs each element of the result differently.
GraphPtr loss_of(const Case& test, bool knows_sizes) {
  Types types;
  for (const Shape& shape : test.shapes)
    types.push_back({DType::F64, knows_sizes ? shape : Shape(shape.size(), kUnknown)});
  return build(types, [&](X x) -> Values {
    const Value y = flatten(test.function(x));
    return {sum(y * unary(UnaryFn::Sin, cast(iota(size_of(y)), DType::F64) + 1))};
  });
}

Tensor central_differences(const Graph& loss, const Tensors& inputs, size_t which, double step) {
  Tensor slopes(DType::F64, inputs[which].shape());
  for (int64_t i = 0; i < slopes.size(); ++i) {
    const auto moved = [&](double distance) {
      Tensors arguments = inputs;
      arguments[which] = inputs[which].clone();
      arguments[which].data<double>()[i] += distance;
      return reference::run(loss, arguments)[0].item<double>();
    };
    slopes.data<double>()[i] = (moved(step) - moved(-step)) / (2 * step);
  }
  return slopes;
}

TEST(Rules, MatchCentralDifferences) {
  for (const Case& test : all_cases()) {
    Tensors inputs, expected;
    Types types;
    for (const Shape& shape : test.shapes) {
      inputs.push_back(draw(shape, inputs.size()));
      types.push_back(type_of(inputs.back()));
    }
    const auto expect_slopes = [&](const Graph& graph) {
      const Tensors found = reference::run(graph, inputs);
      for (size_t i = 0; i < inputs.size(); ++i)
        EXPECT_TRUE(matches(found[i], expected[i], test.tolerance)) << i;
    };
    for (const bool knows_sizes : {true, false}) {
      if (!knows_sizes && test.needs_sizes) continue;
      SCOPED_TRACE(test.name + (knows_sizes ? "" : ", with unknown sizes"));
      EXPECT_EQ("", error_of([&] {
                  const GraphPtr loss = loss_of(test, knows_sizes),
                                 gradients = gradients_of(*loss, inputs.size());
                  while (expected.size() < inputs.size())
                    expected.push_back(central_differences(*loss, inputs, expected.size(), test.step));
                  expect_slopes(*gradients);
                  expect_slopes(*passes::specialize(*gradients, types, reference::folding()));
                }));
    }
  }
}

// Notes what computes a float from a float.
void note_uses(const Graph& graph, std::set<std::string>& seen) {
  for (const auto& node : graph.nodes) {
    for (const GraphPtr& region : node->regions) note_uses(*region, seen);
    if (std::ranges::none_of(node->types, is_float, &Type::dtype)) continue;
    const std::string kind(name_of(node->kind()));
    seen.insert(kind);
    if (const auto* op = node->op.get_if<Unary>()) seen.insert(kind + std::string(name_of(op->fn)));
    if (const auto* op = node->op.get_if<Binary>()) seen.insert(kind + std::string(name_of(op->fn)));
    if (const auto* op = node->op.get_if<Reduce>()) seen.insert(kind + std::string(name_of(op->fn)));
  }
}

TEST(Rules, AllHaveACase) {
  std::set<std::string> seen;
  for (const Case& test : all_cases()) note_uses(*loss_of(test, true), seen);
  const auto expect_all = [&]<class Enum>(std::string_view prefix, Enum last, const std::set<Enum>& exempt) {
    for (int i = 0; i <= static_cast<int>(last); ++i) {
      const std::string name = std::string(prefix) + std::string(name_of(static_cast<Enum>(i)));
      EXPECT_TRUE(seen.contains(name) || exempt.contains(static_cast<Enum>(i))) << name << " has no case";
    }
  };
  using enum Kind;
  expect_all("", Host,
             {Iota, ShapeOf, Compare, Bitcast, ArgReduce, NonZero, Unique, ReadVar, WriteVar, Random, Check,
              ListLength, Host});
  expect_all(name_of(Unary), UnaryFn::Atanh, {UnaryFn::Not, UnaryFn::Popcount});
  expect_all(name_of(Binary), BinaryFn::ShiftRight,
             {BinaryFn::And, BinaryFn::Or, BinaryFn::Xor, BinaryFn::ShiftLeft, BinaryFn::ShiftRight});
  expect_all(name_of(Reduce), ReduceFn::Mean, {});
}

}  // namespace
}  // namespace thaw::test
