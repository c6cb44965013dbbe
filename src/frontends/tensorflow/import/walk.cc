#include "frontends/tensorflow/import/walk.h"

#include "base/limits.h"
#include "base/memory_limit.h"
#include "base/stop.h"
#include "frontends/tensorflow/import/custom_op.h"
#include "frontends/tensorflow/import/evident.h"
#include "frontends/tensorflow/import/gradients.h"
#include "frontends/tensorflow/import/regions.h"
#include "frontends/tensorflow/import/registry.h"
#include "frontends/tensorflow/ops/lists.h"

namespace thaw::tf {
namespace {

using Role = Vertex::Role;

// Functions that call one another twice over make a small file into an endless graph.
constexpr int64_t kMaxLowered = 4'000'000;

// A guess, which only paces the measuring of memory.
constexpr double kBytesPerNode = 2048;

[[noreturn]] void refuse_size() {
  throw Fatal{
      {Error::Kind::Unsupported,
       fmt::format("the graph has more than {} nodes once its calls and loops are expanded", kMaxLowered)}};
}

std::string describe_inputs(const Items& inputs) {
  constexpr size_t kMaxListed = 6;
  std::string text;
  for (size_t i = 0; i < std::min(inputs.size(), kMaxListed); ++i) {
    if (i > 0) text += ", ";
    text += inputs[i].is_tensor() ? ir::to_string(inputs[i].value.type())
            : inputs[i].resource  ? "resource"
                                  : "nothing";
  }
  return inputs.size() > kMaxListed ? text + ", ..." : text;
}

Error unfed_pipeline(const Scope& scope) {
  const int output = scope.used_outputs.empty() ? 0 : std::max(scope.used_outputs.back(), 0);
  return {Error::Kind::Unsupported,
          fmt::format("{} comes from an input pipeline, which is not run\nfeed it with -i NAME=VALUE",
                      quote(tensor_name({&scope.node, output})))};
}

// Null for an op that is not supported.
Lowering lowering_of(const Library& library, const NodeDef& node) {
  if (library.has_function(node.op)) return lower_call;
  if (library.file().custom_ops.contains(node.op)) return lower_custom_op;
  if (const Lowering lowering = variant_lowering(node)) return lowering;
  const OpEntry* entry = find_op(node.op);
  return entry ? entry->lower : nullptr;
}

class Walk {
 public:
  Walk(Context& context, const Outline& outline)
      : context_(context), outline_(outline), states_(outline.graph.vertices.size()) {}

  Items run(const Items& feeds) {
    for (int i = 0; i < feeds.size(); ++i) set({i, 0}, feeds[i]);
    run(outline_.steps);
    Items results;
    for (size_t i = 0; i < outline_.graph.results.size(); ++i) results.push_back(result(i));
    return results;
  }

 private:
  struct State {
    Items outputs;
    Obstacle obstacle;
  };

  const Vertex& vertex(int v) const { return outline_.graph.vertices[v]; }

  Item get(Port port) const {
    const State& state = states_[port.vertex];
    if (state.obstacle || port.output == kControl) return Item::blocked(state.obstacle);
    return port.output < state.outputs.size() ? state.outputs[port.output] : Item();
  }

  Items get(const std::vector<Port>& ports) const {
    Items items;
    for (const Port port : ports) items.push_back(get(port));
    return items;
  }

  void set(Port port, Item item) {
    State& state = states_[port.vertex];
    if (port.output == kControl) {
      state.obstacle = item.obstacle;
      return;
    }
    if (port.output >= state.outputs.size()) {
      claim_memory(static_cast<double>(port.output * sizeof(Item)));
      state.outputs.resize(port.output + 1);
    }
    state.outputs[port.output] = std::move(item);
  }

  // Replaces all that the ports' vertices hold.
  void set(const std::vector<Port>& ports, const Items& items) {
    for (const Port port : ports) states_[port.vertex] = {};
    for (size_t i = 0; i < ports.size(); ++i) set(ports[i], items[i]);
  }

  Item result(size_t position) {
    const Port port = outline_.graph.results[position];
    const NodeDef& node = *vertex(port.vertex).node;
    try {
      Item item = context_.dereference(get(port));
      if (item.obstacle || port.output == kControl) return item;
      for (const auto& [source, value] : outline_.result_guards[position]) {
        const Item predicate = context_.dereference(get(source));
        if (predicate.obstacle) return predicate;
        const std::string message = fmt::format("{} is in a branch that is not taken", quote(node.name));
        if (item.is_absent() || !predicate.is_tensor()) fail("{}", message);
        ir::check(value ? to_bool(predicate.value) : ~to_bool(predicate.value), message);
      }
      return item;
    } catch (const Error& error) {
      return Item::blocked(context_.obstacles.add(error, node));
    }
  }

  void run(const Statements& steps) {
    for (const Statement& step : steps) {
      const NodeDef& node = *vertex(step.vertex).node;
      const ir::OriginScope origin(std::make_shared<ir::Origin>(ir::Origin{node.name, node.op}));
      if (step.conditional) {
        run_conditional(*step.conditional, node);
      } else if (step.iteration) {
        run_loop(step.vertex, *step.iteration);
      } else {
        run_node(step);
      }
    }
  }

  void run_node(const Statement& step) {
    if (++context_.lowered_count > kMaxLowered) refuse_size();
    poll_stop();
    claim_memory(kBytesPerNode);
    const Vertex& current = vertex(step.vertex);
    Scope scope{context_,        *current.node, {}, outline_.used_outputs[step.vertex],
                &outline_.graph, step.vertex};
    Obstacle control = context_.ambient;
    for (int i = 0; i < current.inputs.size(); ++i) {
      // A Switch only forwards its data: the outline does the testing, and chooses a Merge's input.
      const bool is_read =
          current.role == Role::Switch ? i == 0 : current.role != Role::Merge || i == step.live_input;
      if (current.inputs[i].output == kControl) {
        control = context_.obstacles.combine(control, get(current.inputs[i]).obstacle);
      } else {
        scope.inputs.push_back(is_read ? get(current.inputs[i]) : Item());
      }
    }
    lower(scope, control);
    states_[step.vertex] = {std::move(scope.outputs), scope.obstacle};
  }

  void lower(Scope& scope, Obstacle control) {
    const NodeDef& node = scope.node;
    Obstacles& obstacles = context_.obstacles;
    context_.nodes.insert(&node);
    if (context_.calls.empty() && ends_pipeline(context_.library.index(), node)) {
      scope.obstacle = obstacles.combine(control, obstacles.add(unfed_pipeline(scope), node));
      return;
    }
    const Lowering lowering = lowering_of(context_.library, node);
    // These are lowered whatever their inputs: they may not need them, and may hold more obstacles.
    const bool has_body =
        lowering == lower_call || has_op(node, "If StatelessIf Case StatelessCase While StatelessWhile");

    Obstacle obstacle = has_body ? control : obstacles.combine(control, context_.obstacle_in(scope.inputs));
    if (!lowering) obstacle = obstacles.combine(obstacle, obstacles.add({Cause::Kind::UnknownOp, &node}));
    if (!obstacle || has_body) {
      const Override searching(context_.ambient, obstacle);
      try {
        const OpNode op(node, scope);
        for (const Value value : lowering(op)) scope.outputs.push_back(value ? Item::tensor(value) : Item());
        if (context_.is_for_training && !obstacle && !scope.obstacle) attach_gradient(op);
      } catch (const Error& error) {
        scope.obstacle = obstacles.add(error, node, describe_inputs(scope.inputs));
      }
    }
    scope.obstacle = obstacles.combine(obstacle, scope.obstacle);

    if (scope.obstacle && context_.mode != Mode::Run && lowering != lower_call) {
      for (const Item& input : scope.inputs) {
        if (input.resource) context_.unreached_resources.emplace_back(input.resource, scope.obstacle);
      }
    }
  }

  void run_conditional(const Conditional& conditional, const NodeDef& site) {
    const std::vector<Port>& exports = conditional.exports;
    set(exports, branch(context_, site, get(conditional.predicate), exports.size(), [&](bool value) {
          set(exports, Items(exports.size()));
          run(conditional.sides[value]);
          return get(exports);
        }));
  }

  void run_loop(int v, const WhileLoop& iteration) {
    const Vertex& outer = vertex(v);
    const Frame& frame = outline_.graph.frames[outer.frame];
    Obstacle control = context_.ambient;
    for (size_t i = 0; i < outer.inputs.size(); ++i) {
      if (i >= frame.enters.size()) {
        control = context_.obstacles.combine(control, get(outer.inputs[i]).obstacle);
        continue;
      }
      context_.nodes.insert(vertex(frame.enters[i]).node);
      set({frame.enters[i], 0}, get(outer.inputs[i]));
    }
    const Override searching(context_.ambient, control);

    std::vector<Port> variables;
    std::vector<Port> next;
    for (const int merge : frame.merges) {
      context_.nodes.insert(vertex(merge).node);
      variables.push_back({merge, 0});
      set({merge, 0}, starting_value(merge));
      next.push_back(vertex(merge).back_edge);
    }
    if (iteration.shared.empty()) {
      run_plain_loop(iteration, *outer.node, variables, next);
    } else {
      run_rotated_loop(iteration, *outer.node, variables, next);
    }
    run(iteration.tail);
    Items exits = get(frame.exits);
    const Obstacle obstacle = context_.obstacle_in(exits);
    states_[v] = {std::move(exits), obstacle};
  }

  Item repeats(const WhileLoop& iteration, const Item& predicate) {
    const Item item = context_.dereference(predicate);
    return iteration.repeats_on || !item.is_tensor() ? item : Item::tensor(~to_bool(item.value));
  }

  // A loop variable is a copy of the variable that it starts from, unless its Merge is a RefMerge.
  Item starting_value(int merge) {
    const Item item = get(vertex(merge).inputs[0]);
    try {
      return vertex(merge).node->op == "RefMerge" ? item : context_.dereference(item);
    } catch (const Error& error) {
      return Item::blocked(context_.obstacles.add(error, *vertex(merge).node));
    }
  }

  void run_plain_loop(const WhileLoop& iteration, const NodeDef& site, const std::vector<Port>& variables,
                      const std::vector<Port>& next) {
    const auto condition = [&](const Items& items) {
      set(variables, items);
      run(iteration.head);
      return repeats(iteration, get(iteration.predicate));
    };
    const auto body = [&](const Items& items) {
      set(variables, items);
      run(iteration.body);
      return get(next);
    };
    set(variables, loop(context_, site, get(variables), condition, body));
  }

  // The head runs once before the loop and then at the end of the body, so that its work can be carried.
  void run_rotated_loop(const WhileLoop& iteration, const NodeDef& site, const std::vector<Port>& variables,
                        const std::vector<Port>& next) {
    std::vector<Port> carried = variables;
    carried.insert(carried.end(), iteration.shared.begin(), iteration.shared.end());
    carried.push_back(iteration.predicate);
    const auto condition = [&](const Items& items) { return repeats(iteration, items.back()); };
    const auto body = [&](const Items& items) {
      set(carried, items);
      run(iteration.body);
      set(variables, get(next));
      run(iteration.head);
      return get(carried);
    };
    run(iteration.head);
    set(carried, loop(context_, site, get(carried), condition, body));
  }

  Context& context_;
  const Outline& outline_;
  std::vector<State> states_;
};

}  // namespace

Items walk(Context& context, const Outline& outline, const Items& feeds) {
  return Walk(context, outline).run(feeds);
}

Items call(Context& context, Function& function, const Items& arguments, const std::vector<bool>& wanted) {
  const FunctionDef& def = function.def();
  if (arguments.size() != def.inputs.size() || wanted.size() != def.outputs.size()) {
    fail("function {} has {} inputs and {} outputs, but is called with {} and {}", quote(def.name),
         def.inputs.size(), def.outputs.size(), arguments.size(), wanted.size());
  }
  if (std::ranges::find(context.calls, &def) != context.calls.end()) {
    unsupported("function {} calls itself, and recursion is not supported", quote(def.name));
  }
  if (context.calls.size() >= kMaxNesting) unsupported("calls are nested more than {} deep", kMaxNesting);
  if (context.library.expanded_size(def.name) > kMaxLowered) refuse_size();
  std::vector<const FunctionDef*> calls = context.calls;
  calls.push_back(&def);
  const Override calling(context.calls, std::move(calls));

  Items results = walk(context, function.outline(wanted), arguments);
  Items outputs;
  auto next = results.begin();
  for (const bool is_wanted : wanted) outputs.push_back(is_wanted ? *next++ : Item());
  outputs.push_back(Item::blocked(context.obstacle_in({next, results.end()})));
  return outputs;
}

Function& function_of(const OpNode& node, const FunctionName& name) {
  return node.scope().context.library.function(name.name, name.attributes.get());
}

Function& function_of(const OpNode& node, std::string_view key) {
  const std::vector<FunctionName>& names = node.list(key).functions;
  if (names.empty()) fail("the attribute {} is missing", quote(key));
  return function_of(node, names[0]);
}

Values lower_call(const OpNode& node) {
  Scope& scope = node.scope();
  Library& library = scope.context.library;
  const std::vector<FunctionName>& named = node.list("f").functions;
  const bool is_direct = library.has_function(node.op());
  if (!is_direct && named.empty()) fail("the attribute \"f\" is missing");
  Function& function = is_direct ? library.function(node.op(), &scope.node.attributes)
                                 : library.function(named[0].name, named[0].attributes.get());
  const std::vector<bool> wanted = wanted_outputs(scope, function.def().outputs.size());
  const Override site(scope.context.call_site, scope.context.call_site + node.name() + "/");
  return finish_call(scope, call(scope.context, function, scope.inputs, wanted));
}

std::vector<bool> wanted_outputs(const Scope& scope, size_t count) {
  std::vector<bool> wanted(count);
  for (const int output : scope.used_outputs) {
    if (output != kControl && output < count) wanted[output] = true;
  }
  return wanted;
}

Values finish_call(Scope& scope, Items results) {
  scope.obstacle = results.back().obstacle;
  results.pop_back();
  scope.outputs = std::move(results);
  return {};
}

}  // namespace thaw::tf
