// Calls and TF2's control flow, and what is left of TF1's once the outline has given it structure.

#include "frontends/tensorflow/import/regions.h"
#include "frontends/tensorflow/import/walk.h"

namespace thaw::tf {
namespace {

// Calls one of the node's several functions.
Items call_part(const OpNode& node, Function& function, const Items& arguments,
                const std::vector<bool>& wanted) {
  Context& context = node.scope().context;
  const Override site(context.call_site,
                      fmt::format("{}{}/{}/", context.call_site, node.name(), function.def().name));
  return call(context, function, arguments, wanted);
}

// Calls one branch of an If or Case with all the node's inputs but the first.
Items call_branch(const OpNode& node, Function& function, size_t output_count) {
  Scope& scope = node.scope();
  return call_part(node, function, {scope.inputs.begin() + 1, scope.inputs.end()},
                   wanted_outputs(scope, output_count));
}

Values if_op(const OpNode& node) {
  Scope& scope = node.scope();
  Function& then_branch = function_of(node, "then_branch");
  Function& else_branch = function_of(node, "else_branch");
  const size_t count = then_branch.def().outputs.size();
  return finish_call(scope, branch(scope.context, scope.node, scope.input(0), count + 1, [&](bool value) {
                       return call_branch(node, value ? then_branch : else_branch, count);
                     }));
}

// Halves the range of branches at each level, so that many of them do not nest deeply.
Items choose_among(const OpNode& node, const Item& index, std::span<const FunctionName> branches, int first,
                   size_t output_count) {
  if (branches.size() == 1) return call_branch(node, function_of(node, branches[0]), output_count);
  const int half = static_cast<int>(branches.size() / 2);
  const Item is_early = index.is_tensor() ? Item::tensor(index.value < first + half) : index;
  return branch(node.scope().context, node.scope().node, is_early, output_count + 1, [&](bool value) {
    return value ? choose_among(node, index, branches.first(half), first, output_count)
                 : choose_among(node, index, branches.subspan(half), first + half, output_count);
  });
}

Values case_op(const OpNode& node) {
  const std::vector<FunctionName>& branches = node.list("branches").functions;
  if (branches.empty()) fail("there is no branch");
  Item index = node.scope().input(0);
  if (!index.obstacle) {
    if (node[0].rank() != 0) fail("the branch index must be a scalar");
    // An index out of range takes the last branch.
    index = Item::tensor(ir::where(node[0] < 0, static_cast<double>(branches.size()), node[0]));
  }
  const size_t count = function_of(node, branches[0]).def().outputs.size();
  return finish_call(node.scope(), choose_among(node, index, branches, 0, count));
}

// The loop variables that the wanted outputs, the condition and the effects depend on.
std::vector<bool> needed_variables(Function& condition, Function& body, std::vector<bool> needed) {
  const auto add_arguments_of = [&](const Outline& outline) {
    bool has_grown = false;
    for (size_t i = 0; i < needed.size(); ++i) {
      if (needed[i] || outline.used_outputs[i].empty()) continue;
      needed[i] = has_grown = true;
    }
    return has_grown;
  };
  add_arguments_of(condition.outline({true}));
  while (add_arguments_of(body.outline(needed))) continue;
  return needed;
}

Values while_op(const OpNode& node) {
  Scope& scope = node.scope();
  Context& context = scope.context;
  Function& condition = function_of(node, "cond");
  Function& body = function_of(node, "body");
  const size_t count = scope.inputs.size();
  if (condition.def().inputs.size() != count || condition.def().outputs.size() != 1 ||
      body.def().inputs.size() != count || body.def().outputs.size() != count) {
    fail("the condition and body do not fit the loop's {} variables", count);
  }

  const std::vector<bool> needed = needed_variables(condition, body, wanted_outputs(scope, count));
  Items initial(count + 1);  // The last stands for the effects.
  for (size_t i = 0; i < count; ++i) {
    if (needed[i]) initial[i] = context.dereference(scope.inputs[i]);
  }
  const auto test = [&](const Items& items) {
    const Items results = call_part(node, condition, {items.begin(), items.end() - 1}, {true});
    return results[1].obstacle ? Item::blocked(context.obstacle_in(results)) : results[0];
  };
  const auto advance = [&](const Items& items) {
    return call_part(node, body, {items.begin(), items.end() - 1}, needed);
  };
  return finish_call(scope, loop(context, scope.node, initial, test, advance));
}

Values forward(const OpNode& node) {
  node.scope().outputs = {node.scope().input(0)};
  return {};
}

// The outline runs only the readers of the output that is live.
Values switch_op(const OpNode& node) {
  node.scope().outputs.assign(2, node.scope().input(0));
  return {};
}

// Pruning has made this a chain of Switches, and a vertex that turns the index into their predicates.
Values switch_n(const OpNode& node) {
  if (node.input_count() != 1) return switch_op(node);
  Values predicates;
  for (int64_t i = 0; i + 1 < node.integer("num_outs"); ++i)
    predicates.push_back(ir::equal(node[0], static_cast<double>(i)));
  return predicates;
}

// The outline leaves out every input but the live one.
Values merge(const OpNode& node) {
  Scope& scope = node.scope();
  const auto live = std::ranges::find_if_not(scope.inputs, &Item::is_absent);
  scope.outputs.resize(kMergeIsLive + 1);
  scope.outputs[kMergeIsLive] = Item::tensor(ir::constant(Tensor::scalar(live != scope.inputs.end())));
  if (live == scope.inputs.end()) return {};
  scope.outputs[0] = node.op() == "RefMerge" ? *live : scope.context.dereference(*live);
  scope.outputs[1] = Item::tensor(ir::scalar(DType::I32, static_cast<double>(live - scope.inputs.begin())));
  return {};
}

// These fill the outputs that only the other branch's gradient needs.
Values absent(const OpNode& /*node*/) { return {Value()}; }

// Exported models make optionals only for that purpose, so one is simply its value.
Values optional_value(const OpNode& node) {
  if (node.input_count() != 1) unsupported("an optional with several components is not supported");
  return forward(node);
}

// Chooses among a Case's implementations, as of a Keras LSTM. The last branch is for any device not named.
Values device_index(const OpNode& node) {
  const std::vector<std::string>& devices = node.list("device_names").strings;
  return {ir::scalar(DType::I32, static_cast<double>(std::ranges::find(devices, "CPU") - devices.begin()))};
}

constexpr OpEntry kOps[] = {
    {"PartitionedCall StatefulPartitionedCall BatchFunction", lower_call},
    {"If StatelessIf", if_op},
    {"Case StatelessCase", case_op},
    {"DeviceIndex", device_index},
    {"While StatelessWhile", while_op},
    {"ToBool", [](const OpNode& node) -> Values { return {to_bool(node[0])}; }},
    {"Switch RefSwitch", switch_op, "output_false output_true"},
    {"_SwitchN", switch_n, "outputs*num_outs"},
    {"Merge RefMerge", merge, "output value_index"},
    {"Enter RefEnter Exit RefExit NextIteration RefNextIteration LoopCond", forward},
    {"FakeParam OptionalNone", absent},
    {"OptionalFromValue", optional_value},
};

}  // namespace

OpTable control_flow_ops() { return kOps; }

}  // namespace thaw::tf
