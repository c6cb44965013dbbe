#pragma once

// Core to core, on the way to ONNX. Where ONNX lacks an op, or means something else by it, the op is spelled
// with others that mean the same in both.
//
// A rule is offered an old node with its inputs in the graph being built, and returns no values where it does
// not apply. What a rule builds is offered to the rules again.

#include <optional>
#include <string>
#include <vector>

#include "ir/build.h"

namespace thaw::onnx {

using ir::Value;
using ir::Values;

// `opset` is the newest that the result may need.
ir::GraphPtr rewrite(const ir::Graph& graph, int opset, std::vector<std::string>& notes);

// Copies the graph by the rule, and folds what that makes constant.
ir::GraphPtr rebuild(const ir::Graph& graph, ir::Rule rule);

void for_each_node(const ir::Graph& graph, FunctionRef<void(const ir::Node&)> visit);

ir::GraphPtr without_state(const ir::Graph& graph);  // state.cc

// Adds checks for what makes a core op fail, but not its counterpart in ONNX.
ir::GraphPtr with_preconditions(const ir::Graph& graph);  // preconditions.cc

// The rules.
Values recognize_recurrence(const ir::Node& old, const Values& inputs);  // recurrence.cc
Values spell_arithmetic(const ir::Node& old, const Values& inputs);      // arithmetic.cc
Values widen_dtype(const ir::Node& old, const Values& inputs);
Values spell_indexing(const ir::Node& old, const Values& inputs, int opset);  // indexing.cc
Values keep_nans_apart(const ir::Node& old, const Values& inputs);
Values spell_windows(const ir::Node& old, const Values& inputs);  // windows.cc
Values recover_dilation(const ir::Node& old, const Values& inputs);
Values spell_host_op(const ir::Node& old, const Values& inputs);    // host_ops.cc
Values spell_structure(const ir::Node& old, const Values& inputs);  // structure.cc
Values spell_complex(const ir::Node& old, const Values& inputs);    // complex.cc

// An ONNX operator that the core has no kind for. It travels as the `run` of a host op, and is never run.
struct Operator {
  std::vector<Tensor> operator()(std::span<const Tensor>) const;

  std::string name;
  // Each is a scalar or a vector, of integers or strings.
  std::vector<std::pair<std::string, Tensor>> attributes;
};
Values emit_operator(const Operator& op, const Values& operands, std::vector<ir::Type> results);

// The first opset in which a scatter can combine by this function.
int scatter_opset(ir::BinaryFn fn);

// ONNX's `pads`, if they can be known before the run. `input` is the whole shape; `kernel` is spatial.
std::optional<Shape> fixed_padding(const ir::Window& window, const Shape& input, const Shape& kernel);

// For matching patterns.

// Nothing unless the value is the function's result. If the order does not matter, both orders.
std::vector<std::pair<Value, Value>> operands_of(Value result, ir::BinaryFn fn);
Value operand_of(Value result, ir::UnaryFn fn);
std::optional<double> number_in(Value scalar);

// `step` takes an int64 in [0, count) and the current values, and gives the next.
Values repeat(Value count, Values values, FunctionRef<Values(Value, const Values&)> step);

// The product of the sizes of the axes [begin, end).
Value count_of(Value x, int begin, int end);

}  // namespace thaw::onnx
