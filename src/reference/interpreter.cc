#include "reference/interpreter.h"

#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "base/stop.h"
#include "ir/infer.h"
#include "ir/state.h"
#include "ir/text.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

using ir::Kind;
using Tensors = std::vector<Tensor>;
using Types = std::vector<ir::Type>;

// What the constant folder may still spend on a node with regions, in elements. Null outside the folder.
thread_local int64_t* t_budget = nullptr;
constexpr int64_t kCostOfANode = 256;

void spend(const Types& results) {
  if (!t_budget) return;
  for (const ir::Type& type : results) {
    *t_budget -= std::max<int64_t>(type.is_list() ? 0 : element_count(type.shape), 0);
    if (*t_budget < 0) unsupported("this is too much work to do before the run");
  }
  if ((*t_budget -= kCostOfANode) < 0) unsupported("this is too much work to do before the run");
}

// A list does not know the type of its items, so that comes from the graph.
ir::Type actual_type(const Tensor& tensor, const ir::Type& declared) {
  if (!tensor.defined()) fail("a value of type {} is missing", to_string(declared));
  if (tensor.dtype() != DType::List) return ir::type_of(tensor);
  ir::Type type = declared;
  type.length = std::ssize(tensor.item<TensorList>().items);
  return type;
}

// Not `return {tensor}`, which would copy.
Tensors one(Tensor tensor) {
  Tensors tensors;
  tensors.push_back(std::move(tensor));
  return tensors;
}

// Moves tensors out of `from`, so that a region can update them in place.
Tensors take(Tensors& from, const ir::Node& node, std::span<const ir::Value> which) {
  const auto first = std::make_move_iterator(from.begin() + (which.data() - node.inputs.data()));
  return {first, first + std::ssize(which)};
}

Tensors run_region(const ir::Graph& graph, Tensors values) {
  values.resize(graph.value_count);
  std::vector<int> uses = ir::count_uses(graph);
  const auto fetch = [&](const ir::Values& which) {
    Tensors tensors;
    tensors.reserve(which.size());
    for (ir::Value value : which) {
      Tensor& tensor = values[value.id()];
      tensors.push_back(--uses[value.id()] == 0 ? std::move(tensor) : tensor);
    }
    return tensors;
  };
  for (const auto& node : std::span(graph.nodes).subspan(graph.params.size())) {
    Tensors results = evaluate(*node, fetch(node->inputs));
    for (int i = 0, id = node->first_value_id; i < results.size(); ++i, ++id) {
      if (uses[id] > 0) values[id] = std::move(results[i]);
    }
  }
  return fetch(graph.results);
}

Tensors run_loop(const ir::Node& node, Tensors in) {
  Tensors values = take(in, node, node.operands());
  const Tensors captures[] = {take(in, node, node.captures(0)), take(in, node, node.captures(1))};
  const auto run = [&](int region, Tensors arguments) {
    arguments.insert(arguments.end(), captures[region].begin(), captures[region].end());
    spend({});
    poll_stop();
    return run_region(*node.regions[region], std::move(arguments));
  };
  while (run(0, values)[0].item<bool>()) values = run(1, std::move(values));
  return values;
}

Tensors run_structure(const ir::Node& node, Tensors in) {
  if (node.kind() == Kind::While) return run_loop(node, std::move(in));
  if (node.kind() == Kind::Composite) return run_region(*node.regions[0], std::move(in));
  const int taken = in[0].item<bool>() ? 0 : 1;
  Tensors captures = take(in, node, node.captures(taken));
  in.clear();
  return run_region(*node.regions[taken], std::move(captures));
}

void run_check(const ir::Check& op, const Tensors& in) {
  if (std::ranges::count(in[0].values<bool>(), false) == 0) return;
  std::string message = op.message;
  for (const Tensor& detail : std::span(in).subspan(1)) message += ' ' + ir::summarize(detail);
  fail("{}", message);
}

Tensors run_host(const ir::Host& op, const Tensors& in, const Types& types) {
  Tensors results = op.run(in);
  Types actual;
  for (size_t i = 0; i < results.size(); ++i) actual.push_back(actual_type(results[i], types.at(i)));
  if (!std::ranges::equal(types, actual, ir::covers)) {
    fail("{} should give {}, but gave {}", op.id.name, ir::to_string(types), ir::to_string(actual));
  }
  return results;
}

Tensor bitcast(const Tensor& x, const ir::Type& type) {
  Tensor result(type.dtype, type.shape);
  std::copy_n(x.bytes(), x.byte_size(), result.bytes());
  return result;
}

Tensor iota(const Shape& shape) {
  Tensor result(DType::I64, shape);
  std::iota(result.data<int64_t>(), result.data<int64_t>() + result.size(), int64_t{0});
  return result;
}

// The ops with one result, whose shape inference has worked out.
Tensor run_shaped(const ir::Op& op, Tensors& in, const ir::Type& type) {
  const Shape& shape = type.shape;
  // A scatter into nothing still has its indices checked.
  if (element_count(shape) == 0 && op.kind() != Kind::Scatter) return {type.dtype, shape};
  switch (op.kind()) {
    case Kind::Iota: return iota(shape);
    case Kind::ShapeOf: return Tensor::vector(in[0].shape());
    case Kind::Unary: return unary(op.get<ir::Unary>().fn, in[0]);
    case Kind::Binary: return binary(op.get<ir::Binary>().fn, in[0], in[1], shape);
    case Kind::Compare: return compare(op.get<ir::Compare>().fn, in[0], in[1], shape);
    case Kind::Select: return select(in[0], in[1], in[2], shape);
    case Kind::Cast: return convert(in[0], type.dtype);
    case Kind::Bitcast: return bitcast(in[0], type);
    case Kind::Reshape: return in[0].reshaped(shape);
    case Kind::Transpose: return transpose(in[0], op.get<ir::Transpose>().permutation);
    case Kind::Broadcast: return broadcast(in[0], shape);
    case Kind::Slice: return slice(in[0], in[1], op.get<ir::Slice>().steps, shape);
    case Kind::UpdateSlice:
      return update_slice(std::move(in[0]), in[1], in[2], op.get<ir::UpdateSlice>().steps);
    case Kind::Concat: return concat(in, op.get<ir::Concat>().axis, shape);
    case Kind::Pad: return pad(in[0], in[1], in[2], op.get<ir::Pad>().mode, shape);
    case Kind::Gather: return gather(in[0], in[1], op.get<ir::Gather>(), shape);
    case Kind::GatherNd: return gather_nd(in[0], in[1], shape);
    case Kind::Scatter: return scatter(std::move(in[0]), in[1], in[2], op.get<ir::Scatter>());
    case Kind::Reduce: return reduce(in[0], op.get<ir::Reduce>(), shape);
    case Kind::ArgReduce: return arg_reduce(in[0], op.get<ir::ArgReduce>(), shape);
    case Kind::Cumulative: return cumulative(in[0], op.get<ir::Cumulative>());
    case Kind::Random: return random(op.get<ir::Random>(), shape);
    default: return run_heavy(op, in, shape);
  }
}

Tensors run_op(const ir::Node& node, Tensors in, const Types& operands) {
  const ir::Op& op = node.op;
  const Types types = ir::infer(op, operands, [&](int position) {
    const auto values = std::as_const(in[position]).values<int64_t>();
    return ir::Elements(values.begin(), values.end());
  });
  spend(types);
  switch (op.kind()) {
    case Kind::Param: fail("a parameter has no value of its own");
    case Kind::Sort:
      if (element_count(types[0].shape) > 0)
        return sort(in[0], op.get<ir::Sort>().descending, types[0].shape);
      return {Tensor(types[0].dtype, types[0].shape), Tensor(DType::I64, types[0].shape)};
    case Kind::NonZero: return one(non_zero(in[0]));
    case Kind::Unique: return unique(in[0]);
    case Kind::ReadVar: return one(op.get<ir::ReadVar>().variable->read());
    case Kind::WriteVar:
      // A caller's or a back end's buffer may be written again after the call.
      op.get<ir::WriteVar>().variable->write(writable(std::move(in[0])));
      return {};
    case Kind::Check: run_check(op.get<ir::Check>(), in); return {};
    case Kind::Host: return run_host(op.get<ir::Host>(), in, types);
    default:
      return node.family() == ir::Family::List ? run_list_op(node, std::move(in))
                                               : one(run_shaped(op, in, types[0]));
  }
}

std::optional<Tensors> fold(const ir::Node& node, std::span<const Tensor> inputs) {
  // Enough for any cast, and for a splat that is cheaper to keep than to make on every call.
  constexpr double kGrowth = 16, kFreeElements = 1 << 18;
  // A few milliseconds of a loop.
  constexpr int64_t kFreeWork = 4096 * kCostOfANode;
  if (is_composite(node, ir::CompositeFn::Dequantize)) return std::nullopt;
  int64_t given = 0;
  for (const Tensor& input : inputs) given += input.size();
  for (const ir::Type& type : node.types) {
    if (static_cast<double>(element_count(type.shape)) >
        kFreeElements + kGrowth * static_cast<double>(given)) {
      return std::nullopt;
    }
  }

  int64_t budget = kFreeWork + 64 * given;
  struct Restore {
    int64_t* previous;
    ~Restore() { t_budget = previous; }
  } const restore{std::exchange(t_budget, node.regions.empty() ? nullptr : &budget)};
  try {
    return evaluate(node, {inputs.begin(), inputs.end()});
  } catch (const Error&) {
    return std::nullopt;  // It fails again if it is ever run.
  }
}

std::optional<Tensors> fold_frugally(const ir::Node& node, std::span<const Tensor> inputs) {
  // The square of this is the work of the costliest op.
  constexpr int64_t kSmall = 1 << 12, kSmallText = 1 << 16;
  int64_t given = 0, largest = kSmall, text = 0;
  for (const Tensor& input : inputs) {
    given += input.size();
    largest = std::max(largest, input.size());
    if (input.dtype() != DType::String) continue;
    for (const std::string& item : input.values<std::string>()) text += std::ssize(item);
  }
  const bool is_linear = is_primitive(node.kind()) && !is_heavy(node.kind());
  const auto grows = [&](const ir::Type& type) { return element_count(type.shape) > largest; };
  if (text > kSmallText || (!is_linear && given > kSmall) || std::ranges::any_of(node.types, grows))
    return {};
  return fold(node, inputs);
}

}  // namespace

Tensors evaluate(const ir::Node& node, Tensors inputs) {
  if (const auto* constant = node.op.get_if<ir::Const>()) return one(constant->value);
  poll_stop();
  Types operands;
  try {
    if (inputs.size() != node.inputs.size())
      fail("expected {} inputs, but got {}", node.inputs.size(), inputs.size());
    if (!node.regions.empty()) return run_structure(node, std::move(inputs));
    operands.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      operands.push_back(actual_type(inputs[i], node.inputs[i].type()));
    return run_op(node, std::move(inputs), operands);
  } catch (const Error& error) {
    if (!node.origin) throw;
    throw error.at_node(node.origin->name, node.origin->op,
                        node.kind() == Kind::Check ? "" : ir::to_string(operands));
  }
}

Tensors run(const ir::Graph& graph, Tensors arguments) {
  if (arguments.size() != graph.params.size()) {
    fail("the graph takes {} arguments, but got {}", graph.params.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ir::Type &expected = graph.params[i].type(), actual = actual_type(arguments[i], expected);
    if (!ir::covers(expected, actual))
      fail("argument {} is {}, not {}", i, to_string(actual), to_string(expected));
  }
  return run_region(graph, std::move(arguments));
}

ir::Folding folding(bool keep_nodes) { return {fold, keep_nodes}; }

ir::Folding frugal_folding() { return {fold_frugally}; }

}  // namespace thaw::reference
