// Gives every value a buffer and every node a step. Regions share their parent's buffers and arena, so that a
// loop is no more than a jump.

#include "backends/cpu/compiler.h"

#include "backends/cpu/fusion.h"
#include "backends/cpu/registry.h"
#include "backends/cpu/steps/steps.h"
#include "base/memory.h"

namespace thaw::cpu {
namespace {

using Access = Operand::Access;
using Operands = std::vector<Operand>;

// Where in its input a node's result lies, in bytes, if it is there in one piece. That of a Reduce is, if
// its axes have one element.
std::optional<int64_t> view_offset(const ir::Node& node) {
  if (node.kind() == ir::Kind::Bitcast && suits_kernels(node)) {
    const DType from = node.inputs[0].dtype(), to = node.types[0].dtype;
    const bool is_aligned =
        size_of(to) / (is_complex(to) ? 2 : 1) <= size_of(from) / (is_complex(from) ? 2 : 1);
    return is_aligned ? std::optional(0) : std::nullopt;
  }
  if (node.kind() == ir::Kind::Reduce && suits_kernels(node) &&
      byte_size(node.types[0]) == byte_size(node.inputs[0].type()))
    return 0;
  if (node.kind() != ir::Kind::Reshape && node.kind() != ir::Kind::Slice) return {};
  const ir::Value x = node.inputs[0];
  if (!fits_arena(x.type()) || !fits_arena(node.types[0]) || !node.inputs[1].constant()) return {};
  if (node.kind() == ir::Kind::Reshape) return 0;
  if (!suits_kernels(node)) return {};

  const Shape& sizes = node.types[0].shape;
  const Shape strides = strides_of(x.shape());
  const int64_t* starts = node.inputs[1].constant()->data<int64_t>();
  int64_t offset = 0;
  bool spans_rows = false;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (starts[axis] < 0 || starts[axis] > x.shape()[axis] - sizes[axis]) return {};
    if (spans_rows && sizes[axis] != x.shape()[axis]) return {};
    if (sizes[axis] > 1 && node.op.get<ir::Slice>().steps[axis] != 1) return {};
    spans_rows |= sizes[axis] > 1;
    offset += starts[axis] * strides[axis];
  }
  return offset * size_of(x.dtype());
}

int64_t work_of(const Step& step) {
  double work = 16 + step.flops;
  for (const Operands* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      if (!fits_arena(*operand.type)) return CallState::kWorkPerPoll;
      work += static_cast<double>(element_count(operand.type->shape));
    }
  }
  return static_cast<int64_t>(std::min<double>(work, CallState::kWorkPerPoll));
}

class Compiler {
 public:
  explicit Compiler(Context& context) : context_(context) { schedule_.buffers.emplace_back(); }

  Schedule run(const ir::Graph& graph, size_t state_count) && {
    Operands params;
    for (ir::Value param : graph.params) {
      params.push_back(new_buffer(param));
      if (params.size() <= state_count) continue;
      schedule_.buffers.back().held = true;
      schedule_.params.push_back(params.back().buffer);
    }
    // Moving the state to itself costs nothing, and reserves its memory from the first step on.
    const Operands state(params.begin(), params.begin() + state_count);
    if (state_count > 0) add_move(*graph.nodes[0], state, state, schedule_.steps);
    schedule_.results = add_graph(graph, params, schedule_.steps);
    if (state_count > 0)
      add_move(*graph.nodes[0], std::exchange(schedule_.results, {}), state, schedule_.steps);
    for (Operand& result : schedule_.results) result.access = Access::Tensor;
    schedule_.arena_bytes = place(schedule_.steps, schedule_.results, schedule_.buffers);
    bind(schedule_.steps);
    if (state_count > 0) schedule_.state = schedule_.steps.back()->outputs;
    return std::move(schedule_);
  }

 private:
  // The place of each value of one graph, by id.
  struct Scope {
    Block& block;
    std::vector<std::optional<Operand>> places;

    const Operand& operator[](ir::Value value) const { return *places[value.id()]; }
    void append(std::span<const ir::Value> values, Operands& out) const {
      for (ir::Value value : values) out.push_back((*this)[value]);
    }
  };

  Operand new_buffer(ir::Value value) {
    Operand operand(value, Access::Either);
    operand.type = &value.type();
    operand.buffer = static_cast<int>(schedule_.buffers.size());
    schedule_.buffers.push_back({operand.type, !fits_arena(value.type())});
    return operand;
  }

  Operands define_results(const ir::Node& node, Scope& scope) {
    Operands results;
    for (int i = 0; i < std::ssize(node.types); ++i) {
      results.push_back(scope.places[node.result(i).id()].emplace(new_buffer(node.result(i))));
    }
    return results;
  }

  Operands add_graph(const ir::Graph& graph, const Operands& arguments, Block& block) {
    Scope scope{block, std::vector<std::optional<Operand>>(graph.value_count)};
    for (size_t i = 0; i < arguments.size(); ++i) scope.places[graph.params[i].id()] = arguments[i];

    Uses uses(graph);
    std::vector<StepPtr> fused = fuse(context_, graph, uses);
    for (const auto& node : graph.nodes) {
      if (fused[node->id]) {
        add_step(std::move(fused[node->id]), scope);
      } else if (uses.is_free(*node)) {
        add_node(*node, scope);
      }
    }
    Operands results;
    scope.append(graph.results, results);
    return results;
  }

  void add_node(const ir::Node& node, Scope& scope) {
    if (node.kind() == ir::Kind::Param) return;
    if (const auto* constant = node.op.get_if<ir::Const>()) {
      define_results(node, scope);
      schedule_.buffers.back().held = true;
      schedule_.buffers.back().constant = &constant->value;
    } else if (const std::optional<int64_t> offset = view_offset(node)) {
      Operand& view = scope.places[node.result().id()].emplace(scope[node.inputs[0]]);
      view.type = &node.types[0];
      view.offset += *offset;
    } else if (StepPtr step = make_kernel_step(context_, node)) {
      add_step(std::move(step), scope);
    } else if (node.kind() == ir::Kind::If) {
      add_branch(node, scope);
    } else if (node.kind() == ir::Kind::While) {
      add_loop(node, scope);
    } else {
      add_step(make_reference_step(node), scope);
    }
  }

  void add_step(StepPtr step, Scope& scope) {
    for (const Operand& output : step->outputs) scope.places[output.value.id()] = new_buffer(output.value);
    for (Operands* operands : {&step->inputs, &step->outputs}) {
      for (Operand& operand : *operands) {
        const Access access = operand.access;
        operand = scope[operand.value];
        operand.access = access;
      }
    }
    scope.block.push_back(std::move(step));
  }

  static void add_move(const ir::Node& node, Operands from, Operands to, Block& block) {
    StepPtr& move = block.emplace_back(make_move_step());
    move->node = &node;
    move->inputs = std::move(from);
    move->outputs = std::move(to);
  }

  // A move into new buffers, which is free where they can take over the memory of dead values.
  static void add_handover(const ir::Node& node, Operands from, Operands to, Block& block) {
    add_move(node, std::move(from), std::move(to), block);
    for (int i = 0; i < std::ssize(block.back()->inputs); ++i) block.back()->overwritable.push_back({i, i});
  }

  Operands add_region(const ir::Node& node, int region, Operands arguments, const Scope& scope, Step& step) {
    scope.append(node.captures(region), arguments);
    return add_graph(*node.regions[region], arguments, step.regions[region]);
  }

  void add_branch(const ir::Node& node, Scope& scope) {
    Step& step = *scope.block.emplace_back(make_branch_step());
    step.node = &node;
    step.inputs = {scope[node.inputs[0]]};
    step.regions.resize(2);
    const Operands results = define_results(node, scope);
    for (int region : {0, 1})
      add_move(node, add_region(node, region, {}, scope, step), results, step.regions[region]);
  }

  void add_loop(const ir::Node& node, Scope& scope) {
    Operands initial, carried;
    scope.append(node.operands(), initial);
    for (size_t i = 0; i < initial.size(); ++i) carried.push_back(new_buffer(node.regions[1]->params[i]));
    add_handover(node, initial, carried, scope.block);

    Step& step = *scope.block.emplace_back(make_loop_step());
    step.node = &node;
    step.outputs = carried;
    step.regions.resize(2);
    step.inputs = add_region(node, 0, carried, scope, step);
    add_move(node, add_region(node, 1, carried, scope, step), carried, step.regions[1]);

    // What later steps need of the results then has no bearing on how the loop keeps its values.
    add_handover(node, carried, define_results(node, scope), scope.block);
  }

  void bind(Block& block) {
    std::vector<Lookahead> weights;
    for (auto it = block.rbegin(); it != block.rend(); ++it) {
      Step* const step = it->get();
      step->bind(context_);
      step->work = work_of(*step);
      if (step->first_weights(0, context_.threads.size()).bytes > 0) {
        step->next_weights = std::exchange(weights, {});
        for (int worker = 0; worker < context_.threads.size(); ++worker)
          weights.push_back(step->first_weights(worker, context_.threads.size()));
      }
      schedule_.scratch_bytes =
          std::max<size_t>(schedule_.scratch_bytes, round_up(step->scratch_bytes, kCacheLine));
      schedule_.shared_bytes =
          std::max<size_t>(schedule_.shared_bytes, round_up(step->shared_bytes, kCacheLine));
      for (Block& region : step->regions) bind(region);
    }
  }

  Context& context_;
  Schedule schedule_;
};

}  // namespace

Schedule compile(Context& context, const ir::Graph& graph, size_t state_count) {
  return Compiler(context).run(graph, state_count);
}

}  // namespace thaw::cpu
