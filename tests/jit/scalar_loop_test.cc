#include "backends/cpu/jit/scalar_loop.h"

#include "core/support.h"

namespace thaw::test {
namespace {

const std::vector<DType> kTypes = {DType::Bool, DType::I8,  DType::I16, DType::I32, DType::I64, DType::U8,
                                   DType::U16,  DType::U32, DType::U64, DType::F32, DType::F64};

// Mostly the values at which arithmetic goes wrong.
Tensor awkward(Dice& dice, DType dtype) {
  if (dtype == DType::Bool) return Tensor::scalar(dice.one_in(2));
  if (is_float(dtype)) {
    const double special =
        dice.pick<double>({0, -0.0, 1, -1, 0.5, 2.5, -3.5, 3e9, -3e9, 1e19, 2e19, INFINITY, -INFINITY, NAN});
    return tensor({dtype}, {dice.one_in(2) ? special : static_cast<double>(dice.between(-9999, 9999)) / 37});
  }
  const uint64_t near_power = (uint64_t{1} << dice.pick<int>({7, 15, 31, 32, 63})) + dice.between(-2, 2);
  const uint64_t small = dice.between(-3, 12);
  return convert(Tensor::scalar(dice.pick<uint64_t>(
                     {small, small, near_power, dice.bits() >> dice.between(0, 60), dice.bits()})),
                 dtype);
}

// Runs the graph's first loop both ways, and returns whether it succeeded.
bool expect_as_interpreted(const cpu::ScalarLoop& compiled, const Node& loop, const Tensors& arguments) {
  Tensors inputs, actual, expected;
  std::vector<const void*> sources;
  std::vector<void*> targets;
  for (Value input : loop.inputs) {
    sources.push_back(
        inputs.emplace_back(input.constant() ? *input.constant() : arguments.at(input.id())).bytes());
  }
  for (const Type& type : loop.types) targets.push_back(actual.emplace_back(type.dtype, type.shape).bytes());
  const std::string error = error_of([&] { expected = reference::evaluate(loop, inputs); });
  EXPECT_EQ(error_of([&] { compiled.run(sources.data(), targets.data()); }), error);
  const auto given = [&] {
    std::string text;
    for (const Tensor& input : inputs) text += summarize(input) + ' ';
    return text + "to the loop of\n" + to_string(*loop.graph);
  };
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(matches(actual[i], expected[i])) << given();
  return error.empty();
}

// Returns how many of the runs on random arguments succeeded.
int try_loop(const Graph& graph, Dice& dice, int runs) {
  const Node& loop = first(graph, Kind::While);
  const auto compiled = cpu::ScalarLoop::compile(loop);
  EXPECT_TRUE(compiled) << to_string(graph);
  int succeeded = 0;
  for (int run = 0; compiled && run < runs && !testing::Test::HasFailure(); ++run) {
    Tensors arguments;
    for (Value param : graph.params) arguments.push_back(awkward(dice, param.dtype()));
    succeeded += expect_as_interpreted(*compiled, loop, arguments);
  }
  return succeeded;
}

Values repeat(int times, const Values& initial, Body body) {
  Values values = initial;
  values.push_back(scalar(DType::I32, 0));
  values = while_loop(
      values, [&](const Values& now) { return now.back() < times; },
      [&](const Values& now) {
        Values next = body({now.begin(), now.end() - 1});
        next.push_back(now.back() + 1);
        return next;
      });
  values.pop_back();
  return values;
}

// Tries an expression in a loop of one iteration, unless it is not defined for the type.
void try_expression(DType dtype, Dice& dice, FunctionRef<Value(Value, Value)> expression) {
  const auto body = [&](const Values& in) {
    const Value initial = scalar(expression(in[0], in[1]).dtype(), 0);
    return repeat(1, {initial}, [&](const Values&) { return Values{expression(in[0], in[1])}; });
  };
  GraphPtr graph;
  const std::string error = error_of([&] { graph = build({{dtype}, {dtype}}, body, {}); });
  if (graph) try_loop(*graph, dice, 40);
  EXPECT_TRUE(graph || error.find("is not defined for") != std::string::npos) << error;
}

class ScalarLoopTest : public testing::Test {
  void SetUp() override {
#if !defined(__x86_64__)
    GTEST_SKIP() << "loops are compiled only on x86-64";
#endif
  }
};

TEST_F(ScalarLoopTest, EveryOpOnEveryType) {
  Dice dice(1);
  for (DType dtype : kTypes) {
    for (int fn = 0; fn <= static_cast<int>(UnaryFn::Atanh); ++fn) {
      try_expression(dtype, dice, [&](Value a, Value) { return unary(UnaryFn(fn), a); });
    }
    for (int fn = 0; fn <= static_cast<int>(BinaryFn::ShiftRight); ++fn) {
      try_expression(dtype, dice, [&](Value a, Value b) { return binary(BinaryFn(fn), a, b); });
    }
    for (int fn = 0; fn <= static_cast<int>(CompareFn::GreaterEqual); ++fn) {
      try_expression(dtype, dice, [&](Value a, Value b) { return compare(CompareFn(fn), a, b); });
      try_expression(dtype, dice,
                     [&](Value a, Value b) { return select(compare(CompareFn(fn), a, b), a, b); });
    }
    for (DType to : kTypes) {
      try_expression(dtype, dice, [&](Value a, Value) { return cast(a, to); });
      if (size_of(to) == size_of(dtype))
        try_expression(dtype, dice, [&](Value a, Value) { return bitcast(a, to); });
    }
  }
}

TEST_F(ScalarLoopTest, ConstantOperands) {
  using enum BinaryFn;
  Dice dice(2);
  for (DType dtype : kTypes) {
    for (int i = 0; i < 20; ++i) {
      const Tensor number = awkward(dice, dtype);
      for (BinaryFn fn : {Div, FloorDiv, Mod, FloorMod, ShiftLeft, ShiftRight, Mul, Sub}) {
        try_expression(dtype, dice, [&](Value a, Value) { return binary(fn, a, constant(number)); });
      }
      try_expression(dtype, dice, [&](Value a, Value b) {
        const Value multiple = a - binary(Mod, a, constant(number));
        return equal(floor_mod(select(b > 5, multiple, a), constant(number)), 0.0);
      });
    }
  }
}

// Callbacks may run several times, so each piece of a program depends only on a seed of its own.
Values random_block(uint64_t seed, Values pool, const Values& like, int depth) {
  Dice dice(seed);
  const auto any = [&](DType dtype) {
    if (dice.one_in(6)) return constant(awkward(dice, dtype));
    const Value x = dice.pick(pool);
    return dtype == DType::Bool && x.dtype() != dtype ? x < cast(dice.pick(pool), x.dtype()) : cast(x, dtype);
  };
  for (int64_t steps = dice.between(1, 12); steps > 0; --steps) {
    const DType dtype = dice.pick(pool).dtype();
    const Value a = any(dtype), b = any(dtype), condition = any(DType::Bool);
    const uint64_t inner = dice.bits();
    const OriginScope scope(std::make_shared<Origin>(Origin{fmt::format("node{}", inner % 1000), "Op"}));
    Values made;
    const int64_t choice = dice.between(depth > 0 ? 0 : 3, 12);
    if (choice < 2) {
      made = if_else(
          condition, [&] { return random_block(inner, pool, {a, b}, depth - 1); },
          [&] { return random_block(inner + 1, pool, {a, b}, depth - 1); });
    } else if (choice == 2) {
      made = repeat(2, {a, b}, [&](const Values& now) {
        Values visible = pool;
        visible.insert(visible.end(), now.begin(), now.end());
        return Values{random_block(inner, visible, {a}, depth - 1)[0], now[0]};
      });
    } else if (choice == 3) {
      made = {select(condition, a, b)};
    } else if (choice == 4) {
      made = {dice.one_in(2) ? condition & ~any(DType::Bool) : condition | any(DType::Bool)};
      if (dice.one_in(20)) check(made[0], "unlucky", {a, constant(Tensor::scalar<std::string>("text"))});
    } else {
      // NaN has no agreed sign, so ops that could reveal one are left out.
      using enum BinaryFn;
      const std::vector<BinaryFn> for_floats = {Add, Sub, Mul, Div, Min, Max, FloorMod, Pow};
      const std::vector<BinaryFn> for_integers = {Add, Add, Sub, Mul,        Mul,      Min,
                                                  Max, Xor, And, ShiftRight, FloorDiv, Mod};
      const BinaryFn fn = dtype == DType::Bool ? Xor : dice.pick(is_float(dtype) ? for_floats : for_integers);
      made = {binary(fn, a, (fn == FloorDiv || fn == Mod) && !dice.one_in(8) ? b | scalar(dtype, 1) : b)};
    }
    pool.insert(pool.end(), made.begin(), made.end());
  }
  Values results;
  for (size_t i = 0; i < like.size(); ++i)
    results.push_back(cast(pool[pool.size() - 1 - i], like[i].dtype()));
  return results;
}

TEST_F(ScalarLoopTest, RandomPrograms) {
  constexpr int kPrograms = 400, kRuns = 8;
  int succeeded = 0;
  for (int seed = 0; seed < kPrograms && !HasFailure(); ++seed) {
    Dice dice(seed);
    // Some have more values than there are registers.
    Types types(dice.one_in(3) ? 40 : 5);
    for (Type& type : types) type.dtype = dice.pick(kTypes);
    const GraphPtr graph =
        build(types,
              [&](const Values& in) {
                return repeat(3, in, [&](const Values& now) { return random_block(seed, now, now, 2); });
              },
              {});
    succeeded += try_loop(*graph, dice, kRuns);
  }
  EXPECT_GT(succeeded, kPrograms * kRuns / 2);
  EXPECT_LT(succeeded, kPrograms * kRuns) << "no program reached an error";
}

TEST_F(ScalarLoopTest, DivisionByZeroNamesItsNode) {
  const GraphPtr graph = build({i32()}, [](const Values& in) {
    return repeat(9, in, [](const Values& now) {
      const OriginScope scope(std::make_shared<Origin>(Origin{"loop/ratio", "FloorDiv"}));
      return Values{floor_div(12, now[0] - 4)};
    });
  });
  const auto compiled = cpu::ScalarLoop::compile(first(*graph, Kind::While));
  int32_t values[] = {7, 0};  // 12 / (7 - 4) is 4.
  void* const pointers[] = {&values[0], &values[1]};
  EXPECT_TRUE(fails_with("division by zero (at \"loop/ratio\", FloorDiv",
                         [&] { compiled->run(pointers, pointers); }));
}

TEST_F(ScalarLoopTest, DeclinesWhatIsNotScalar) {
  for (const Type& type :
       {f32({2}), f32({kUnknown}), Type{DType::F16}, Type{DType::C64}, Type{DType::String}}) {
    const GraphPtr graph = build({type}, [](const Values& in) {
      return repeat(3, in, [](const Values& now) { return Values{now[0] + now[0]}; });
    });
    EXPECT_FALSE(cpu::ScalarLoop::compile(first(*graph, Kind::While))) << to_string(type);
  }
}

}  // namespace
}  // namespace thaw::test
