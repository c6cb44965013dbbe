#include "devices/cases.h"

#include <cmath>

#include "base/convert.h"
#include "base/error.h"
#include "ir/composites.h"
#include "ir/state.h"
#include "ir/training.h"

namespace thaw::test {
namespace {

using namespace ir;
using enum DType;
using Cases = std::vector<DeviceCase>;
using V = const Values&;

Tensor draw(uint64_t state, const Shape& shape, DType dtype, double low, double high) {
  Tensor values(F64, shape);
  for (double& value : values.values<double>()) {
    state = state * 6364136223846793005 + 1442695040888963407;
    value = low + (high - low) * static_cast<double>(state >> 11) * 0x1p-53;
  }
  return convert(values, dtype);
}

Tensor integers(const Shape& shape, int low, int high, DType dtype = I32) {
  return numbers(shape, dtype, low, high);
}

Tensor with_special_values(Tensor x) {
  const float specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0F};
  for (int i = 0; i < std::ssize(specials); ++i) x.data<float>()[(i + 1) * x.size() / 7] = specials[i];
  return x;
}

Value relu(Value x) { return maximum(x, 0); }

void add_pointwise(Cases& cases) {
  for (auto i = static_cast<int>(UnaryFn::Neg); i <= static_cast<int>(UnaryFn::Atanh); ++i) {
    const auto fn = static_cast<UnaryFn>(i);
    const bool on_bits = fn == UnaryFn::Not || fn == UnaryFn::Popcount;
    const Tensor x =
        on_bits ? integers({67}, -999, 999) : with_special_values(numbers({3, 67}, F32, -1.4, 1.4));
    cases.push_back(
        {fmt::format("unary_{}", name_of(fn)), kCuda, {x}, [fn](V v) { return Values{unary(fn, v[0])}; }});
  }
  for (auto i = static_cast<int>(BinaryFn::Add); i <= static_cast<int>(BinaryFn::ShiftRight); ++i) {
    const auto fn = static_cast<BinaryFn>(i);
    const auto body = [fn](V v) { return Values{binary(fn, v[0], v[1])}; };
    if (fn <= BinaryFn::Atan2) {
      cases.push_back({fmt::format("float_{}", name_of(fn)),
                       kCuda,
                       {with_special_values(numbers({5, 1, 9}, F32, -3, 3)), numbers({4, 1}, F32, 0.5, 3)},
                       body});
    }
    if (fn != BinaryFn::Atan2) {
      cases.push_back({fmt::format("integer_{}", name_of(fn)),
                       kCuda,
                       {integers({7, 5}, -50, 50), integers({5}, 1, 5)},
                       body});
    }
  }
  for (DType dtype : {I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64}) {
    cases.push_back({fmt::format("arithmetic_{}", name_of(dtype)),
                     dtype == F16 || dtype == BF16 ? kCpuOnly : kCuda,
                     {numbers({33}, dtype, 0, 100), numbers({33}, dtype, 0, 100)},
                     [](V v) {
                       return Values{v[0] * v[1] - v[1], maximum(v[0], v[1]), v[0] < v[1], cast(v[0], F32),
                                     cast(v[1], Bool)};
                     }});
  }
  cases.insert(
      cases.end(),
      {
          {"comparisons",
           kCuda,
           {with_special_values(numbers({6, 7})), numbers({7})},
           [](V v) {
             return Values{equal(v[0], v[0]),
                           not_equal(v[0], 0),
                           (v[0] < v[1]),
                           v[0] <= 0,
                           v[0] > v[1],
                           v[0] >= 0,
                           where((v[0] > 0) & ~(v[1] > 0), v[0], v[1])};
           }},
          {"casts",
           kCuda,
           {numbers({50}, F32, -100, 100)},
           [](V v) {
             return Values{cast(v[0], I8), cast(v[0], I64), cast(v[0], F64), cast(cast(v[0], I32), U8),
                           cast(v[0] > 0, F32)};
           }},
          {"bitcasts",
           kCuda,
           {numbers({5, 2})},
           [](V v) { return Values{bitcast(v[0], I32), bitcast(v[0], U8), bitcast(v[0], I64)}; }},
          {"scalars", kCuda, {numbers({}), numbers({1, 1})}, [](V v) { return Values{v[0] * 3 + v[1]}; }},
          {"long_chain",
           kCuda,
           {numbers({3, 1031}), numbers({1031})},
           [](V v) {
             const Value shared = tanh(v[0] * v[1] + 1);
             return Values{shared * sigmoid(shared) - minimum(relu(v[0]), 0.5), shared};
           }},
          {"passed_through",
           kCuda,
           {numbers({4}), numbers({2})},
           [](V v) { return Values{v[0], v[0], weights({3, 3})}; }},
          {"empty",
           kCuda,
           {numbers({0, 3}), numbers({2, 3})},
           [](V v) { return Values{v[0] + 1, concat({v[0], v[1]}, 0), reduce(ReduceFn::Sum, v[0], {0})}; }},
          {"complex", kCpuOnly, {numbers({4}, C64)}, [](V v) { return Values{v[0] * v[0]}; }},
          {"strings",
           kCpuOnly,
           {Tensor::vector<std::string>({"a", "bc"})},
           [](V v) { return Values{v[0] + reverse(v[0], 0)}; }},
      });
}

void add_movement(Cases& cases) {
  for (DType dtype : {U8, I16, F32, I64}) {
    cases.push_back(
        {fmt::format("movement_{}", name_of(dtype)), kCuda, {numbers({3, 5, 1, 7}, dtype, 0, 100)}, [](V v) {
           const Value part = slice(v[0], indices({2, 0, 0, 1}), indices({2, 3, 1, 5}), {-1, 2, 1, 1});
           return Values{transpose(v[0], {3, 0, 2, 1}),
                         reshape(v[0], indices({-1, 21})),
                         broadcast(v[0], indices({2, 3, 5, 4, 7})),
                         part,
                         ir::apply(UpdateSlice{{1, 1, 1, 1}}, {v[0], part, indices({1, 2, 0, 0})}),
                         concat({v[0], v[0] + 1, v[0]}, 1),
                         concat({v[0], v[0]}, 3)};
         }});
  }
  cases.insert(cases.end(), {
                                {"padding",
                                 kCuda,
                                 {numbers({3, 4}), numbers({})},
                                 [](V v) {
                                   const Value amounts = constant(Tensor::of<int64_t>({2, 2}, {2, 0, 1, 3}));
                                   return Values{pad(v[0], amounts, v[1]),
                                                 pad(v[0], amounts, v[1], Pad::Mode::Reflect),
                                                 pad(v[0], amounts, v[1], Pad::Mode::Symmetric)};
                                 }},
                                {"fed_starts",
                                 kCuda,
                                 {numbers({6, 5}), Tensor::vector<int64_t>({3, 1})},
                                 [](V v) {
                                   const Value part = slice(v[0], v[1], indices({2, 3}));
                                   return Values{part, ir::apply(UpdateSlice{{1, 1}}, {v[0], -part, v[1]})};
                                 }},
                                {"gather",
                                 kCuda,
                                 {numbers({4, 6, 5}), integers({4, 3}, 0, 4), integers({7, 2}, 0, 4, I64)},
                                 [](V v) {
                                   return Values{gather(v[0], v[1]), gather(v[0], v[1], 2),
                                                 gather(v[0], v[1], 1, 1), gather_nd(v[0], v[2])};
                                 }},
                                {"scatter",
                                 kCuda,
                                 {numbers({4, 5}), integers({9, 1}, 0, 4), numbers({9, 5})},
                                 [](V v) {
                                   return Values{scatter(v[0], v[1], v[2]),
                                                 scatter(v[0], v[1] - 1, v[2], {BinaryFn::Add, true})};
                                 }},
                                {"large_iota",
                                 kCuda,
                                 {integers({}, 1, 9, I64)},
                                 [](V v) { return Values{iota(index(300001)) * v[0]}; }},
                            });
}

void add_reductions(Cases& cases) {
  for (ReduceFn fn : {ReduceFn::Sum, ReduceFn::Prod, ReduceFn::Min, ReduceFn::Max, ReduceFn::Mean}) {
    cases.push_back(
        {fmt::format("reduce_{}", name_of(fn)),
         kCuda,
         {numbers({3, 37, 5}, F32, 0.9, 1.1), integers({6, 3}, -9, 9), with_special_values(numbers({7, 9}))},
         [fn](V v) {
           return Values{reduce(fn, v[0], {1}), reduce(fn, v[0], {0, 2}, true), reduce_all(fn, v[0]),
                         reduce(fn, v[1], {0}), reduce(fn, v[2], {1})};
         }});
  }
  cases.insert(cases.end(),
               {
                   {"reduce_long",
                    kCuda,
                    {numbers({2, 40003}, F32, 0, 1), numbers({5003, 3}, F32, 0, 1)},
                    [](V v) {
                      return Values{reduce(ReduceFn::Sum, v[0], {1}), reduce(ReduceFn::Mean, v[1], {0}),
                                    reduce_all(ReduceFn::Max, v[0] > 0.5)};
                    }},
                   {"arg_reduce",
                    kCuda,
                    {numbers({5, 301}), integers({40, 3}, 0, 3)},
                    [](V v) {
                      return Values{ir::apply(ArgReduce{true, 1}, {v[0]}),
                                    ir::apply(ArgReduce{false, 0}, {v[0]}),
                                    ir::apply(ArgReduce{true, 0}, {v[1]})};
                    }},
                   {"cumulative",
                    kCuda,
                    {numbers({4, 33})},
                    [](V v) {
                      return Values{cumulative_sum(v[0], 1),
                                    ir::apply(Cumulative{ReduceFn::Prod, 0, true, true}, {v[0]})};
                    }},
                   {"softmax",
                    kCuda,
                    {numbers({7, 1001}, F32, -90, 90), numbers({2, 3, 10})},
                    [](V v) { return Values{softmax(v[0]), log_softmax(v[0]), softmax(v[1])}; }},
                   {"sort",
                    kCpuOnly,
                    {integers({3, 20}, 0, 9)},
                    [](V v) { return emit(Sort{true}, {v[0], index(5)}); }},
                   {"unique", kCpuOnly, {integers({20}, 0, 9)}, [](V v) { return emit(Unique{}, {v[0]}); }},
               });
}

DeviceCase convolution(const std::string& name, Takers takers, const Shape& image, const Shape& filter,
                       const Window& window) {
  return {
      "conv_" + name, takers, {numbers(image)}, [=](V v) { return Values{convolve(v[0], filter, window)}; }};
}

void add_heavy(Cases& cases) {
  const Window lopsided{{1, 1}, {1, 1}, false, {0, 3}, {2, 1}};
  cases.insert(
      cases.end(),
      {
          {"matmul",
           kCuda,
           {numbers({13, 67}), numbers({67, 29})},
           [](V v) {
             return Values{matmul(v[0], v[1]), matmul(v[0], v[0], {true, false}),
                           matmul(v[1], v[0], {true, true})};
           }},
          {"matmul_batches",
           kCuda,
           {numbers({2, 1, 5, 7}), numbers({3, 7, 4})},
           [](V v) {
             return Values{matmul(v[0], v[1]), matmul(v[1], weights({4, 9})),
                           matmul(v[1], v[1], {false, true})};
           }},
          {"matmul_integers",
           kCpuOnly,
           {integers({3, 4}, -9, 9)},
           [](V v) { return Values{matmul(v[0], v[0], {false, true})}; }},
          {"dense_layers",
           kCuda,
           {numbers({1, 97})},
           [](V v) {
             return Values{
                 softmax(matmul(relu(matmul(v[0], weights({97, 33})) + weights({33})), weights({33, 10})) +
                         weights({10}))};
           }},
          convolution("native", kAll, {1, 228, 228, 1}, {5, 5, 1, 1}, valid_window()),
          convolution("channels", kAll, {3, 9, 11, 2}, {3, 3, 2, 2}, same_window()),
          convolution("wide", kAll, {1, 7, 500, 1}, {2, 5, 1, 1}, same_window()),
          convolution("large", kAll, {1, 230, 231, 1}, {4, 3, 1, 1}, lopsided),
          convolution("depthwise", kAll, {2, 8, 7, 2}, {3, 3, 1, 4}, same_window()),
          convolution("dilated", kAll, {1, 12, 12, 1}, {3, 3, 1, 1}, same_window(1, 2)),
          convolution("1x1", kCuda, {2, 7, 7, 24}, {1, 1, 24, 40}, valid_window()),
          convolution("3x3", kCuda, {1, 14, 15, 32}, {3, 3, 32, 48}, same_window()),
          convolution("stem", kCuda, {1, 32, 33, 3}, {7, 7, 3, 16}, same_window(2)),
          convolution("depthwise_strided", kCuda, {1, 14, 14, 24}, {3, 3, 1, 24}, same_window(2)),
          convolution("groups", kCuda, {1, 6, 6, 12}, {3, 3, 4, 9}, lopsided),
          convolution("1d", kCuda, {2, 19, 3}, {4, 3, 5}, valid_window(1, 2)),
          convolution("3d", kCuda, {1, 5, 6, 7, 2}, {2, 3, 2, 2, 3}, valid_window(3)),
          {"conv_special_values",
           kAll,
           {with_special_values(numbers({1, 21, 23, 1})), numbers({3, 3, 1, 1})},
           [](V v) { return Values{ir::apply(Conv{same_window()}, v)}; }},
          {"conv_special_taps",
           kFpga,
           {numbers({1, 6, 7, 1}), Tensor::of<float>({2, 2, 1, 1}, {INFINITY, 1, 0, 2})},
           [](V v) { return Values{ir::apply(Conv{same_window()}, v)}; }},
          {"conv_tiny_and_huge",
           kAll,
           {numbers({1, 30, 30, 1}, F32, -1e-25, 1e-25), numbers({1, 30, 30, 1}, F32, -1e25, 1e25)},
           [](V v) { return Values{convolve(v[0], {3, 3, 1, 1}), convolve(v[1], {3, 3, 1, 1})}; }},
          {"echo",
           kFpga,
           {integers({4}, -9, 9), integers({1024}, -999, 999)},
           [](V v) {
 const auto same = [](auto in) { return std::vector{in[0]}; };
 const Host echo{HostFn::Echo, same, same, Host::Effect::Reads};
 return Values{ir::apply(echo, {v[0]}), ir::apply(echo, {v[1]})}; }},
          {"residual_block",
           kCuda,
           {numbers({2, 9, 9, 16})},
           [](V v) {
             const Value inner = relu(convolve(v[0], {3, 3, 16, 8}) + weights({8}));
             return Values{relu(convolve(inner, {1, 1, 8, 16}) + weights({16}) + v[0]), inner};
           }},
          {"inverted_block",
           kCuda,
           {numbers({1, 10, 10, 8})},
           [](V v) {
             const Value wide = minimum(relu(convolve(v[0], {1, 1, 8, 24}) * 9 + weights({24})), 6);
             const Value deep = convolve(wide, {3, 3, 1, 24}) * weights({24}) + weights({24});
             const Value gate = sigmoid(reduce(ReduceFn::Mean, deep, {1, 2}, true));
             return Values{convolve(deep * sigmoid(deep) * gate, {1, 1, 24, 8}) + v[0]};
           }},
          {"branches_joined",
           kCuda,
           {numbers({1, 6, 6, 5})},
           [](V v) {
             return Values{
                 concat({relu(convolve(v[0], {1, 1, 5, 3})), v[0], tanh(convolve(v[0], {3, 3, 5, 8}))}, 3)};
           }},
          {"dilate",
           kCuda,
           {numbers({1, 9, 8, 3})},
           [](V v) { return Values{ir::apply(Dilate{same_window(2)}, {v[0], weights({3, 2, 3})})}; }},
      });
  for (int64_t stride : {1, 2}) {
    const Conv conv{same_window(stride)};
    cases.push_back({fmt::format("conv_gradients_stride{}", stride),
                     kCuda,
                     {numbers({2, 8, 8, 3}), numbers({2, 8 / stride, 8 / stride, 5}), numbers({3, 3, 3, 5})},
                     [conv](V v) {
                       return Values{ir::apply(ConvTranspose{conv}, {v[1], v[2], shape_of(v[0])}),
                                     ir::apply(ConvFilterGrad{conv}, {v[0], v[1], shape_of(v[2])})};
                     }});
  }
  for (ReduceFn fn : {ReduceFn::Max, ReduceFn::Mean, ReduceFn::Sum}) {
    cases.push_back({fmt::format("pool_{}", name_of(fn)),
                     kCuda,
                     {numbers({2, 9, 8, 5}), numbers({2, 5, 4, 5})},
                     [fn](V v) {
                       const Pool pool{fn, {3, 3}, same_window(2)};
                       return Values{ir::apply(pool, {v[0]}),
                                     ir::apply(Pool{fn, {2, 3}, valid_window()}, {v[0]}),
                                     ir::apply(PoolGrad{pool}, v)};
                     }});
  }
  for (int i = 0; i < 6; ++i) {
    const Resample how{static_cast<Resample::Method>(i % 2), static_cast<Resample::Grid>(i % 3)};
    cases.push_back({fmt::format("resample_{}", i), kCuda, {numbers({2, 5, 9, 3})}, [how](V v) {
                       return Values{ir::apply(how, {v[0], indices({12, 4})})};
                     }});
  }
}

void add_structure_and_effects(Cases& cases) {
  cases.insert(cases.end(),
               {
                   {"branch",
                    kCpuOnly,
                    {numbers({2, 6})},
                    [](V v) {
                      return if_else(
                          take(flatten(v[0]), 0, 0) > take(flatten(v[0]), 0, -1),
                          [&] { return Values{matmul(v[0], weights({6, 6}))}; },
                          [&] { return Values{-v[0]}; });
                    }},
                   {"loop_with_lists",
                    kCpuOnly,
                    {numbers({4, 2, 6}), Tensor::scalar<int64_t>(3)},
                    [](V v) {
                      const Value rows = ir::apply(ListFrom{}, {slice_axis(v[0], 0, index(0), v[1])});
                      const Values last = while_loop(
                          {index(0), take(v[0], 0, 0), ir::apply(ListNew{F32, Shape{2, 6}}, {v[1]})},
                          [&](V s) { return s[0] < v[1]; },
                          [&](V s) {
                            const Value next =
                                tanh(matmul(s[1], weights({6, 6})) + ir::apply(ListGet{}, {rows, s[0]}));
                            return Values{s[0] + 1, next, ir::apply(ListSet{}, {s[2], s[0], next})};
                          });
                      return Values{ir::apply(ListStack{}, {last[2]}), ir::apply(ListLength{}, {last[2]}),
                                    emit(ListConcat{}, {ir::apply(ListResize{}, {last[2], index(2)})})[0]};
                    }},
                   {"shapes_from_data",
                    kCpuOnly,
                    {numbers({9, 6})},
                    [](V v) {
                      const Value chosen = gather_nd(v[0], non_zero(take(v[0], 1, 0) > 0));
                      return Values{relu(matmul(chosen, weights({6, 4}))), shape_of(chosen)};
                    }},
                   {"variable",
                    kCpuOnly,
                    {numbers({3, 3})},
                    [](V v) {
                      const auto total = std::make_shared<Variable>("total", v[0].type());
                      total->write(Tensor::zeros(F32, {3, 3}));
                      emit(WriteVar{total}, {ir::apply(ReadVar{total}, {}) + matmul(v[0], v[0])});
                      return Values{ir::apply(ReadVar{total}, {})};
                    }},
                   {"random",
                    kCpuOnly,
                    {numbers({7})},
                    [](V v) {
                      return Values{v[0] + ir::apply(Random{Random::Distribution::Normal, F32,
                                                            std::make_shared<RandomGenerator>(1, 2)},
                                                     {indices({7})})};
                    }},
                   {"host",
                    kCpuOnly,
                    {numbers({3, 3})},
                    [](V v) {
                      const Host first{"first", [](std::span<const Type> in) { return std::vector{in[0]}; },
                                       [](std::span<const Tensor> in) { return std::vector{in[0]}; }};
                      return Values{matmul(ir::apply(first, {matmul(v[0], v[0])}), v[0])};
                    }},
                   {"dropout",
                    kCuda,
                    {numbers({5, 41}), Tensor::scalar<uint32_t>(0x9E3779B9), Tensor::scalar<uint32_t>(77)},
                    [](V v) { return Values{dropout(relu(v[0]), v[1], v[2], 0.3)}; }},
               });
}

void add_errors(Cases& cases) {
  const auto add = [&](const std::string& name, const std::string& error, Value (*body)(V)) {
    cases.push_back({.name = "error_" + name,
                     .takers = kCuda,
                     .arguments = {numbers({4, 2}), Tensor::vector<int64_t>({4, 0})},
                     .body = [body](V v) { return Values{body(v)}; },
                     .error = error});
  };
  add("gather", "4", [](V v) { return gather(v[0], v[1]); });
  add("slice", "slice", [](V v) { return slice(v[0], v[1], indices({1, 2})); });
  add("scatter", "4", [](V v) { return scatter(v[0], expand_dims(v[1], 1), weights({2, 2})); });
  add("division", "zero", [](V v) { return floor_div(7, v[1]); });
  add("check", "must be positive", [](V v) {
    check(v[1] > 0, "must be positive");
    return v[0] * 2;
  });
}

void add_iterations(Cases& cases) {
  cases.insert(cases.end(),
               {
                   {.name = "iteration_swaps_state",
                    .takers = kCuda,
                    .arguments = {numbers({5}), numbers({5}), numbers({5}), numbers({5})},
                    .body = [](V v) { return Values{v[1], v[0] + v[2], v[3]}; },
                    .state_size = 3},
                   {.name = "iteration_reads_what_it_writes",
                    .takers = kCuda,
                    .arguments = {numbers({9, 9}), numbers({9, 9})},
                    .body = [](V v) { return Values{tanh(matmul(v[0], v[1])) + transpose(v[0], {1, 0})}; },
                    .state_size = 1},
                   {.name = "iteration_filters",
                    .takers = kAll,
                    .arguments = {numbers({1, 8, 8, 1}), numbers({3, 3, 1, 1})},
                    .body = [](V v) { return Values{ir::apply(Conv{same_window()}, v)}; },
                    .state_size = 1},
                   {.name = "iteration_trains",
                    .takers = kCuda,
                    .arguments = {numbers({17, 5}), numbers({17, 5}), numbers({17, 5}, F32, 0.5, 1),
                                  Tensor::scalar<uint32_t>(0), numbers({8, 17})},
                    .body =
                        [](V v) {
                          const Value x = dropout(v[4], mix_bits(v[3]), scalar(U32, 0), 0.25);
                          const Value gradient = matmul(x, softmax(matmul(x, v[0])) - 0.2, {true, false});
                          const AdamState next = adam({v[0], v[1], v[2]}, gradient, scalar(F32, 0.01), {});
                          return Values{next.weights, next.mean, next.mean_square, v[3] + 1};
                        },
                    .state_size = 4},
               });
}

}  // namespace

const std::vector<DeviceCase>& device_cases() {
  static const Cases cases = [] {
    Cases all;
    for (auto add : {add_pointwise, add_movement, add_reductions, add_heavy, add_structure_and_effects,
                     add_errors, add_iterations})
      add(all);
    return all;
  }();
  return cases;
}

Tensor numbers(const Shape& shape, DType dtype, double low, double high) {
  static uint64_t calls = 0;
  return draw(++calls * 0x9E3779B97F4A7C15, shape, dtype, low, high);
}

Value weights(const Shape& shape) {
  const int64_t count = element_count(shape), fan_in = count / shape.back();
  const double scale = std::sqrt(3.0 / static_cast<double>(fan_in));
  return constant(draw(count, shape, F32, -scale, scale));
}

Window valid_window(int axes, int64_t stride, int64_t dilation) {
  return {Shape(axes, stride), Shape(axes, dilation), false, Shape(axes, 0), Shape(axes, 0)};
}

Window same_window(int64_t stride, int64_t dilation) {
  Window window = valid_window(2, stride, dilation);
  window.same = true;
  return window;
}

Value convolve(Value x, const Shape& filter, const Window& window) {
  return ir::apply(Conv{window, x.dim(-1) / filter.end()[-2]}, {x, weights(filter)});
}

}  // namespace thaw::test
