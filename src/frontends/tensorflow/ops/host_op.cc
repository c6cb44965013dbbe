#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {
namespace {

using namespace ir;

// A size with its source given as a position among the operands, since a Value dies with its graph.
struct SizeRule {
  int64_t fixed;
  int operand;
  int axis;
};

struct TypeRule {
  DType dtype;
  std::vector<SizeRule> sizes;
};

// A source that is not an operand becomes one.
TypeRule rule_for(const Result& result, Values& operands) {
  TypeRule rule = {result.dtype};
  for (const Size& size : result.sizes) {
    if (!size.source) {
      rule.sizes.push_back({size.fixed, -1, 0});
      continue;
    }
    const auto position = std::find(operands.begin(), operands.end(), size.source) - operands.begin();
    if (position == std::ssize(operands)) operands.push_back(size.source);
    rule.sizes.push_back({kUnknown, static_cast<int>(position), size.axis});
  }
  return rule;
}

std::vector<Type> types_from(const std::vector<TypeRule>& rules, std::span<const Type> operands) {
  std::vector<Type> types;
  for (const TypeRule& rule : rules) {
    Shape& shape = types.emplace_back(Type{rule.dtype}).shape;
    for (const SizeRule& size : rule.sizes) {
      shape.push_back(size.operand < 0 ? size.fixed : operands[size.operand].shape.at(size.axis));
    }
  }
  return types;
}

// Back ends trust the declared types, so a model that lies about them must stop here.
void expect_declared(const Tensors& results, const std::vector<TypeRule>& rules, Arguments operands) {
  if (results.size() != rules.size()) fail("expected {} result(s), but got {}", rules.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    bool fits = results[i].dtype() == rules[i].dtype && results[i].shape().size() == rules[i].sizes.size();
    for (int axis = 0; fits && axis < results[i].rank(); ++axis) {
      const SizeRule& size = rules[i].sizes[axis];
      const int64_t declared = size.operand < 0 ? size.fixed : operands[size.operand].dim(size.axis);
      fits = declared == kUnknown || declared == results[i].dim(axis);
    }
    if (!fits) fail("result {} is {}, which the op's inputs contradict", i, to_string(type_of(results[i])));
  }
}

}  // namespace

// Inference sees only types, so an empty tensor carries the count in its shape.
Size::Size(Value count) : source(zeros(DType::U8, make_shape({as_index(count), index(0)}))) {
  if (source.dim(0) == kUnknown) return;
  fixed = source.dim(0);
  source = {};
}

Result leading_axes(DType dtype, Value x, int leading, const std::vector<Size>& rest) {
  with_rank_at_least(x, std::abs(leading), "the input");
  Result result = {dtype};
  for (int axis = 0; axis < (leading < 0 ? x.rank() + leading : leading); ++axis)
    result.sizes.emplace_back(x, axis);
  result.sizes.insert(result.sizes.end(), rest.begin(), rest.end());
  return result;
}

Result shaped_like(DType dtype, Value x, const std::vector<Size>& rest) {
  return leading_axes(dtype, x, x.rank(), rest);
}

std::vector<Result> sparse_results(DType dtype, const Size& rank) {
  return {{DType::I64, {kUnknown, rank}}, {dtype, {kUnknown}}, {DType::I64, {rank}}};
}

Host host_op(HostId id, Values& operands, const std::vector<Result>& results,
             std::function<Tensors(Arguments)> run, Effect effect) {
  const size_t count = operands.size();
  std::vector<TypeRule> rules;
  for (const Result& result : results) rules.push_back(rule_for(result, operands));
  const auto infer = [rules](std::span<const Type> types) { return types_from(rules, types); };
  const auto checked_run = [rules, run = std::move(run), count](Arguments in) {
    Tensors tensors = run(in.first(count));
    expect_declared(tensors, rules, in);
    return tensors;
  };
  return {std::move(id), infer, checked_run, effect};
}

Values host_values(HostId id, const Values& operands, const std::vector<Result>& results,
                   std::function<Tensors(Arguments)> run, Effect effect) {
  Values inputs = operands;
  const Host op = host_op(std::move(id), inputs, results, std::move(run), effect);
  return emit(op, inputs);
}

Value host_value(HostId id, const Values& operands, const Result& result,
                 std::function<Tensor(Arguments)> run, Effect effect) {
  const auto run_one = [run = std::move(run)](Arguments in) { return Tensors{run(in)}; };
  return host_values(std::move(id), operands, {result}, run_one, effect)[0];
}

Values broadcast_together(Values values) {
  int rank = 0;
  for (const Value value : values) rank = std::max(rank, value.rank());
  Values sizes(rank, index(1));
  for (const Value value : values) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      Value& size = sizes[rank - value.rank() + axis];
      const std::optional<int64_t> known = known_elements(size)[0];
      if (known == 1 || value.dim(axis) > 1) {
        size = size_of(value, axis);
      } else if (!known) {
        size = where(equal(size, 1), size_of(value, axis), size);
      }
    }
  }
  for (Value& value : values) value = broadcast(value, make_shape(sizes));
  return values;
}

int choice(const OpNode& node, std::string_view key, std::initializer_list<std::string_view> words) {
  const std::string word = node.text(key, *words.begin());
  const auto* found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) fail("{} cannot be {}", key, quote(word));
  return static_cast<int>(found - words.begin());
}

}  // namespace thaw::tf
