#include "cuda/cases.h"

#include <cfloat>
#include <cmath>

#include "autodiff/gradient.h"
#include "ir/composites.h"
#include "ir/training.h"
#include "reference/interpreter.h"

namespace thaw::test {
namespace {

using namespace ir;
using enum DType;
using V = const Values&;

Value relu(Value x) { return maximum(x, 0); }
Value columns(Value x, int64_t first, int64_t count) {
  return slice_axis(x, x.rank() - 1, index(first), index(count));
}

Tensor with(Tensor x, int64_t position, float value) {
  x.data<float>()[position] = value;
  return x;
}

Value mean_of_rows(Value x) { return reduce(ReduceFn::Mean, x, {-1}, true); }

Value layer_norm(Value x) {
  const Value centred = x - mean_of_rows(x);
  return centred / sqrt(mean_of_rows(centred * centred) + 1e-5) * weights({x.dim(-1)});
}

// Two heads, over a row for each token of each example.
Value attention(Value x, int64_t tokens) {
  const int64_t width = x.dim(-1);
  const auto heads = [&](double bias) {
    const Value projected = matmul(x, weights({width, width})) + bias;
    return transpose(reshape(projected, indices({x.dim(0) / tokens, tokens, 2, width / 2})), {0, 2, 1, 3});
  };
  const Value mixed = matmul(softmax(matmul(heads(0.1), heads(0.2), {false, true}) * 0.25), heads(0.3));
  return layer_norm(x +
                    matmul(reshape(transpose(mixed, {0, 2, 1, 3}), shape_of(x)), weights({width, width})));
}

// Returns every step's state.
Value lstm(Value inputs, Value recurrent) {
  const int64_t steps = inputs.dim(0), batch = inputs.dim(1), units = recurrent.dim(0);
  const Value blank = zeros(F32, indices({batch, units}));
  const auto advance = [&](V s) {
    const Value gates = matmul(s[1], recurrent) + squeeze(slice_axis(inputs, 0, s[0], index(1)), 0);
    const auto gate = [&](int which) { return columns(gates, which * units, units); };
    const Value cell = sigmoid(gate(1)) * s[2] + sigmoid(gate(0)) * tanh(gate(2)),
                state = sigmoid(gate(3)) * tanh(cell);
    const Value starts = make_shape({s[0], index(0), index(0)});
    return Values{s[0] + 1, state, cell,
                  ir::apply(UpdateSlice{{1, 1, 1}}, {s[3], expand_dims(state, 0), starts})};
  };
  return while_loop(
      {index(0), blank, blank, zeros(F32, indices({steps, batch, units}))},
      [&](V s) { return s[0] < index(steps); }, advance)[3];
}

// One step of gradient descent on the first `count` arguments.
Values descend(V arguments, size_t count, Body loss) {
  std::vector<Type> types;
  for (Value argument : arguments) types.push_back(argument.type());
  Values next =
      autodiff::differentiate(*trace(types, reference::folding(), loss), arguments, count).gradients;
  for (size_t i = 0; i < count; ++i) next[i] = arguments[i] - next[i] * 0.1;
  return next;
}

DeviceCase failing(const std::string& name, const std::string& error, Value (*body)(V)) {
  return {.name = "error_" + name,
          .arguments = {numbers({4, 3}), Tensor::of<int32_t>({3, 2}, {1, 2, 3, -7, 9, 0})},
          .body = [body](V v) { return Values{body(v)}; },
          .error = error};
}

DeviceCase layer(const std::string& name, const Tensor& image, const Shape& filter,
                 const Window& window = same_window()) {
  return {name, kCuda, {image}, [=](V v) {
            const Value sums =
                convolve(v[0], filter, window) * weights({filter.back()}) + weights({filter.back()});
            return Values{relu(sums.shape() == v[0].shape() ? sums + v[0] : sums)};
          }};
}

// As steps of training, in which filters that are not constant may use Winograd.
void add_gradients(std::vector<DeviceCase>& cases, const std::string& name, const Shape& x,
                   const Shape& filter, const Shape& y, const Window& window) {
  const Conv conv{window, x.back() / filter.end()[-2]};
  cases.push_back(
      {.name = name + "_input_gradient",
       .arguments = {numbers(x), numbers(y), numbers(filter)},
       .body = [=](V v) { return Values{v[0] + ir::apply(ConvTranspose{conv}, {v[1], v[2], indices(x)})}; },
       .state_size = 1});
  cases.push_back(
      {.name = name + "_filter_gradient",
       .arguments = {numbers(filter), numbers(x), numbers(y)},
       .body =
           [=](V v) { return Values{v[0] + ir::apply(ConvFilterGrad{conv}, {v[1], v[2], indices(filter)})}; },
       .state_size = 1});
}

}  // namespace

const std::vector<DeviceCase>& planner_cases() {
  static const std::vector<DeviceCase> cases = {
      {"whole_vectors",
       kCuda,
       {numbers({3, 4, 8}), numbers({3, 2}, I32, 0, 3), Tensor::vector<int64_t>({1, 2, 0})},
       [](V v) {
         const Value amounts = constant(Tensor::of<int64_t>({3, 2}, {1, 0, 2, 1, 0, 0}));
         const Value part = slice(v[0], v[2], indices({2, 2, 8}));
         return Values{
             transpose(v[0], {1, 0, 2}) * weights({3, 1}) + weights({8}),
             columns(v[0], 4, 4) - columns(v[0], 1, 4) * reverse(columns(v[0], 0, 4), 2),
             pad(v[0], amounts, scalar(F32, 7)) + pad(v[0], amounts, scalar(F32, 0), Pad::Mode::Reflect),
             concat({v[0], columns(v[0], 0, 4)}, 2) + concat({columns(v[0], 0, 7), columns(v[0], 3, 5)}, 2),
             gather(v[0], v[1], 1) + 1,
             gather(v[0], v[1], 2, 1),
             gather_nd(v[0], v[1]),
             ir::apply(UpdateSlice{{1, 1, 1}}, {v[0] * 2, -part, v[2]})};
       }},
      {"windows_of_vectors",
       kCuda,
       {numbers({2, 7, 6, 8}), numbers({2, 3, 3, 8})},
       [](V v) {
         const Value amounts = constant(Tensor::of<int64_t>({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}));
         const Pool halve{ReduceFn::Max, {2, 2}, valid_window(2, 2)};
         return Values{ir::apply(halve, {pad(v[0], amounts, scalar(F32, 0))}) * 3,
                       ir::apply(PoolGrad{halve}, v) + v[0],
                       ir::apply(Resample{Resample::Method::Linear, Resample::Grid::HalfPixel},
                                 {v[0], indices({9, 4})})};
       }},
      {"many_parts", kCuda, {numbers({2, 3})}, [](V v) { return Values{concat(Values(70, v[0]), 1)}; }},
      {"long_axes",
       kCuda,
       {numbers({3, 2500}, F32, 0, 1), numbers({2100, 2}, I32, 0, 50)},
       [](V v) {
         return Values{cumulative_sum(v[0], 1), ir::apply(Cumulative{ReduceFn::Max, 0, true, true}, {v[1]}),
                       ir::apply(ArgReduce{true, 0}, {flatten(v[0])}),
                       ir::apply(ArgReduce{false, 0}, {v[1]})};
       }},
      {"passes_over_rows",
       kCuda,
       {numbers({70, 24}), numbers({3, 2, 1501}), numbers({2, 3, 5, 8})},
       [](V v) {
         return Values{layer_norm(v[0]), softmax(v[1]), v[2] - reduce(ReduceFn::Max, v[2], {2, 3}, true)};
       }},
      {"passes_across_rows",
       kCuda,
       {numbers({300, 300})},
       [](V v) {
         const auto total = [&](ReduceFn fn, bool keeps_axis) { return reduce(fn, v[0], {1}, keeps_axis); };
         return Values{v[0] - total(ReduceFn::Max, false), v[0] * reverse(total(ReduceFn::Min, true), 0),
                       transpose(v[0] + total(ReduceFn::Sum, true), {1, 0}) + 1};
       }},
      {"attention", kCuda, {numbers({12, 16})}, [](V v) { return Values{attention(v[0], 6)}; }},
      {.name = "state_that_moves",
       .arguments = {numbers({40, 40, 4}), numbers({60, 8})},
       .body =
           [](V v) {
             const Value scaled = v[0] * 0.5;
             return Values{transpose(scaled + tanh(scaled), {1, 0, 2}), softmax(v[1]) + v[1]};
           },
       .state_size = 2},
      {"sort",
       kCuda,
       {with(numbers({3, 20}), 5, NAN), numbers({41}, I32, 0, 9)},
       [](V v) {
         const Values best = emit(Sort{true}, {v[0], index(5)});
         return Values{best[0] + 1, best[1], emit(Sort{false}, {v[1], index(41)})[1]};
       }},
      {"halves",
       kCuda,
       {numbers({5, 8}, F16), numbers({5, 8}, BF16), numbers({5, 1}, I32, 0, 3)},
       [](V v) {
         return Values{v[0] * v[0] - 1,
                       abs(v[1]) + v[1] * 3,
                       v[0] < cast(v[1], F16),
                       reduce(ReduceFn::Max, v[0], {1}),
                       scatter(v[0], v[2], v[0], {BinaryFn::Add}),
                       cast(v[1] * 50, I8)};
       }},
      {"rare_products",
       kCuda,
       {numbers({5, 12}, F64), numbers({3, 4}, I8, -99, 99)},
       [](V v) { return Values{matmul(v[0], v[0], {false, true}), matmul(v[1], v[1], {true, false})}; }},
      {"wild_casts",
       kCuda,
       {Tensor::vector<float>({NAN, INFINITY, -3e9, 3e9, 1e19, -1.5, 300, 0})},
       [](V v) {
         return Values{cast(v[0], I32), cast(v[0], U32),  cast(v[0], U8),
                       cast(v[0], U64), cast(v[0], Bool), cast(v[0], F16)};
       }},
      {"signed_division",
       kCuda,
       {Tensor::vector<int32_t>({7, -7, 7, -7, INT32_MIN, 0}),
        Tensor::vector<int32_t>({2, 2, -2, -2, -1, -5})},
       [](V v) {
         return Values{v[0] / v[1], floor_div(v[0], v[1]), floor_mod(v[0], v[1]),
                       binary(BinaryFn::Mod, v[0], v[1])};
       }},
      {"updates_keep_their_operand",
       kCuda,
       {numbers({4, 4})},
       [](V v) {
         const auto put = [](Value x, Value part) {
           return ir::apply(UpdateSlice{{1, 1}}, {x, part, indices({0, 1})});
         };
         const Value first = put(v[0] + 1, columns(v[0], 0, 2)), second = put(first, columns(first, 0, 3));
         return Values{put(second, columns(v[0], 3, 1)), second, second};
       }},
      {"lstm", kCuda, {numbers({40, 3, 32})}, [](V v) { return Values{lstm(v[0], weights({8, 32}))}; }},
      {.name = "lstm_training",
       .arguments = {numbers({4, 16}), numbers({3, 2, 16})},
       .body =
           [](V v) {
             return descend(v, 1,
                            [](V w) { return Values{reduce_all(ReduceFn::Sum, tanh(lstm(w[1], w[0])))}; });
           },
       .state_size = 1},
      {.name = "cnn_training",
       .arguments = {numbers({3, 3, 1, 8}), numbers({8}), numbers({72, 10}), numbers({5, 6, 6, 1}),
                     Tensor::scalar<uint32_t>(7)},
       .body =
           [](V v) {
             return descend(v, 3, [](V w) {
               const Value features = relu(ir::apply(Conv{same_window()}, {w[3], w[0]}) + w[1]);
               const Value pooled = ir::apply(Pool{ReduceFn::Max, {2, 2}, valid_window(2, 2)}, {features});
               const Value kept = dropout(reshape(pooled, indices({5, 72})), w[4], scalar(U32, 0), 0.5);
               return Values{-reduce_all(ReduceFn::Mean, columns(log_softmax(matmul(kept, w[2])), 3, 1))};
             });
           },
       .state_size = 3},
      failing("first_bad_index", "index -7 is out of range for an axis of size 4",
              [](V v) { return columns(gather(v[0], v[1]), 0, 1); }),
      failing("bad_coordinate", "index -7 is out of range for an axis of size 3",
              [](V v) { return gather_nd(v[0], v[1]); }),
      failing("first_bad_node", "negative powers",
              [](V v) { return v[1] / (binary(BinaryFn::Pow, v[1], v[1]) - 1); }),
      failing("update_outside", "from [3,-7] lies outside",
              [](V v) {
                return ir::apply(UpdateSlice{{1, 1}}, {v[0], weights({1, 1}), cast(take(v[1], 0, 1), I64)});
              }),
      failing("details", "too small [2 4 6 -14 18 0] -7",
              [](V v) {
                check(v[1] > 0, "too small", {flatten(v[1]) * 2, reduce_all(ReduceFn::Min, v[1])});
                return v[0];
              }),
  };
  return cases;
}

const std::vector<DeviceCase>& product_cases() {
  static const std::vector<DeviceCase> cases = [] {
    std::vector<DeviceCase> all = {
        {"dense",
         kCuda,
         {numbers({140, 200})},
         [](V v) { return Values{relu(matmul(v[0], weights({200, 136})) + weights({136}))}; }},
        {"dense_not_finite",
         kCuda,
         {with(with(with(numbers({20, 200}), 7, INFINITY), 450, NAN), 999, FLT_MAX)},
         [](V v) { return Values{tanh(matmul(v[0], weights({200, 36})))}; }},
        {"dense_transposed",
         kCuda,
         {numbers({2, 301, 37}), numbers({2, 70, 301})},
         [](V v) { return Values{matmul(v[0], v[1], {true, true})}; }},
        layer("pointwise", numbers({1, 9, 9, 72}), {1, 1, 72, 72}),
        layer("wide", with(with(numbers({2, 9, 7, 32}), 77, NAN), 3000, INFINITY), {3, 3, 32, 32}),
        {"no_data",
         kCuda,
         {with(with(numbers({1, 9, 10, 32}), 32 * 12, 9.97e36), 32 * 76 + 5, -99999)},
         [](V v) { return Values{tanh(convolve(v[0], {3, 3, 32, 32}))}; }},
        {"windows_of_zeros",
         kCuda,
         {numbers({1, 3, 2, 33})},
         [](V v) {
           const Value margins = constant(Tensor::of<int64_t>({4, 2}, {0, 0, 5, 2, 3, 4, 0, 0}));
           return Values{equal(convolve(pad(v[0], margins, scalar(F32, 0)), {3, 3, 33, 32}), 0)};
         }},
        {"transposed_by_infinity",
         kCuda,
         {numbers({1, 5, 4, 32}), numbers({1, 3, 2, 32})},
         [filter = with(numbers({3, 3, 32, 32}, F32, -0.1, 0.1), 40, INFINITY)](V v) {
           const auto spread = [&](Value x, int64_t stride) {
             return tanh(
                 ir::apply(ConvTranspose{{same_window(stride)}}, {x, constant(filter), shape_of(v[0])}));
           };
           return Values{spread(v[0], 1), spread(v[1], 2)};
         }},
        layer("strided", numbers({1, 12, 12, 16}), {3, 3, 16, 40}, same_window(2)),
        layer("stem", numbers({1, 17, 20, 3}), {5, 5, 3, 16}, same_window(2)),
        layer("depthwise", numbers({2, 6, 9, 12}), {3, 3, 1, 12}, same_window(1, 2)),
        layer("grouped_3d", numbers({1, 4, 5, 6, 16}), {2, 3, 2, 8, 12}, valid_window(3)),
    };
    add_gradients(all, "wide", {2, 7, 9, 32}, {3, 3, 32, 40}, {2, 5, 7, 40}, valid_window());
    add_gradients(all, "grouped", {2, 8, 7, 8}, {3, 2, 4, 6}, {2, 4, 4, 6}, same_window(2));
    return all;
  }();
  return cases;
}

}  // namespace thaw::test
