// From a loop of scalars in the core graph to the loop compiler's instructions.

#include "backends/cpu/jit/arithmetic.h"

namespace thaw::cpu::jit {
namespace {

using ir::Kind;
using Variables = std::vector<int>;

bool is_scalar(const ir::Type& type) { return type.is_static() && element_count(type.shape) == 1; }

class Lowering {
 public:
  Program lower(const ir::Node& loop) {
    Variables inputs;
    for (ir::Value input : loop.inputs) {
      if (!is_scalar(input.type())) throw Declined();
      const int slot =
          out_.program.inputs.emplace_back(out_.variable(input.dtype(), Variable::Home::CallState));
      inputs.push_back(size_of(input.dtype()) < 4 ? out_.convert(slot, input.dtype()) : copy_of(slot));
    }
    for (int result : lower_loop(loop, inputs)) {
      out_.move(
          out_.program.results.emplace_back(out_.variable(out_.dtype(result), Variable::Home::CallState)),
          result);
    }
    out_.add({Code::Exit});
    return std::move(out_.program);
  }

 private:
  // A region's variables, by value id. Constants have none until they are used, since some are only shapes.
  using Scope = Variables;

  // How many levels of And, Or and Not become branches of their own.
  static constexpr int kShortCircuitDepth = 4;

  int copy_of(int source) {
    const int copy = out_.variable(out_.dtype(source));
    out_.move(copy, source);
    return copy;
  }

  int read(const Scope& scope, ir::Value value) {
    return value.constant() ? out_.constant(*value.constant()) : scope[value.id()];
  }

  Variables read(const Scope& scope, std::span<const ir::Value> values) {
    Variables variables;
    for (ir::Value value : values) variables.push_back(read(scope, value));
    return variables;
  }

  Variables declare_results(const ir::Node& node) {
    Variables variables;
    for (const ir::Type& type : node.types) {
      if (!is_scalar(type)) throw Declined();
      variables.push_back(out_.variable(type.dtype));
    }
    return variables;
  }

  // As if all at once. The allocator removes the copies that this does not need.
  void assign(const Variables& targets, Variables sources) {
    for (int& source : sources) source = copy_of(source);
    for (size_t i = 0; i < targets.size(); ++i) out_.move(targets[i], sources[i]);
  }

  // A comparison is made again where it is used. Its stored result then usually dies.
  Test test_of(const Scope& scope, ir::Value flag) {
    const auto* op = flag.constant() ? nullptr : flag.node->op.get_if<ir::Compare>();
    if (!op) return out_.is_true(read(scope, flag));
    const Variables sides = read(scope, flag.node->inputs);
    const ir::Node& left = *flag.node->inputs[0].node;
    const auto* modulo = left.known.empty() ? left.op.get_if<ir::Binary>() : nullptr;
    if (modulo && (modulo->fn == ir::BinaryFn::Mod || modulo->fn == ir::BinaryFn::FloorMod) &&
        is_equality(op->fn) && sides[1] == out_.constant(out_.dtype(sides[1]), 0)) {
      const Variables operands = read(scope, left.inputs);
      if (const auto test = out_.is_multiple(operands[0], operands[1], op->fn == ir::CompareFn::Equal))
        return *test;
    }
    return {op->fn, sides[0], sides[1]};
  }

  void branch(const Scope& scope, ir::Value flag, bool when, int label, int depth = kShortCircuitDepth) {
    const ir::Node& node = *flag.node;
    const auto* op = node.op.get_if<ir::Binary>();
    if (depth == 0 || flag.constant() ||
        (node.kind() != Kind::Unary && !(op && op->fn != ir::BinaryFn::Xor))) {
      return out_.branch(test_of(scope, flag), when, label);
    }
    if (!op) return branch(scope, node.inputs[0], !when, label, depth - 1);
    const bool deciding = op->fn == ir::BinaryFn::Or || op->fn == ir::BinaryFn::Max;
    const int onwards = out_.label();
    branch(scope, node.inputs[0], deciding, deciding == when ? label : onwards, depth - 1);
    branch(scope, node.inputs[1], when, label, depth - 1);
    out_.place(onwards);
  }

  // `inputs` are those of the node.
  Scope lower_region(const ir::Node& node, int position, Variables arguments, const Variables& inputs) {
    const ir::Graph& region = *node.regions[position];
    const auto captures = inputs.begin() + (node.captures(position).data() - node.inputs.data());
    Scope scope = std::move(arguments);
    scope.insert(scope.end(), captures, captures + region.capture_count);
    scope.resize(region.value_count, kNone);
    for (const auto& inner : std::span(region.nodes).subspan(region.params.size())) {
      if (!inner->types.empty() && inner->result().constant()) continue;
      std::ranges::copy(lower_node(scope, *inner), scope.begin() + inner->first_value_id);
    }
    return scope;
  }

  Variables results_of(const ir::Node& node, int position, const Variables& arguments,
                       const Variables& inputs) {
    return read(lower_region(node, position, arguments, inputs), node.regions[position]->results);
  }

  // The test stands after the body, so that an iteration takes one jump.
  Variables lower_loop(const ir::Node& loop, const Variables& inputs) {
    const Variables values = declare_results(loop);
    const int body = out_.label(), test = out_.label();
    assign(values, {inputs.begin(), inputs.begin() + std::ssize(values)});
    out_.jump(test);
    ++out_.depth;
    out_.place(body);
    out_.add({Code::Poll});
    assign(values, results_of(loop, 1, values, inputs));
    out_.place(test);
    branch(lower_region(loop, 0, values, inputs), loop.regions[0]->results[0], true, body);
    --out_.depth;
    return values;
  }

  Variables lower_if(const Scope& scope, const ir::Node& node) {
    const Variables inputs = read(scope, node.inputs), results = declare_results(node);
    const int otherwise = out_.label(), end = out_.label();
    branch(scope, node.inputs[0], false, otherwise);
    assign(results, results_of(node, 0, {}, inputs));
    out_.jump(end);
    out_.place(otherwise);
    assign(results, results_of(node, 1, {}, inputs));
    out_.place(end);
    return results;
  }

  void lower_check(const Scope& scope, const ir::Node& node) {
    Variables inputs;
    for (ir::Value input : node.inputs) inputs.push_back(input.constant() ? kNone : read(scope, input));
    out_.require(test_of(scope, node.inputs[0]), node, inputs);
  }

  int lower_scalar(const Scope& scope, const ir::Node& node) {
    if (node.types.size() != 1 || !is_scalar(node.types[0]) || node.inputs.empty()) throw Declined();
    const auto input = [&](int position) { return read(scope, node.inputs[position]); };
    switch (node.kind()) {
      case Kind::Unary: return out_.unary(node, input(0));
      case Kind::Binary: return out_.binary(node, input(0), input(1));
      case Kind::Compare: return out_.compare(test_of(scope, node.result()));
      case Kind::Select: return out_.select(test_of(scope, node.inputs[0]), input(1), input(2));
      case Kind::Cast: return out_.cast(node, input(0));
      case Kind::Bitcast: return out_.bitcast(input(0), node.types[0].dtype);
      case Kind::Reshape:
      case Kind::Transpose:
      case Kind::Broadcast:
      case Kind::Reduce: return input(0);
      default: throw Declined();
    }
  }

  Variables lower_node(const Scope& scope, const ir::Node& node) {
    switch (node.kind()) {
      case Kind::If: return lower_if(scope, node);
      case Kind::While: return lower_loop(node, read(scope, node.inputs));
      case Kind::Check: lower_check(scope, node); return {};
      default: return {lower_scalar(scope, node)};
    }
  }

  Arithmetic out_;
};

}  // namespace

std::optional<Program> lower(const ir::Node& loop) {
  if (loop.kind() != Kind::While) return std::nullopt;
  try {
    return Lowering().lower(loop);
  } catch (const Declined&) {
    return std::nullopt;
  }
}

}  // namespace thaw::cpu::jit
