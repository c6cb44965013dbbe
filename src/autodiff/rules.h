#pragma once

// The gradient of each kind of node. Private to src/autodiff.

#include "autodiff/tape.h"

namespace thaw::autodiff {

// A node as its rule sees it.
struct Backprop {
  Tape& tape;
  const ir::Node& node;
  Values in;
  Value y;   // The first result.
  Value dy;  // Its gradient.

  template <class T>
  const T& op() const {
    return node.op.get<T>();
  }
  // See Tape::take.
  Value gradient_so_far(int input) const { return tape.take(node.inputs[input]); }
};

[[noreturn]] void no_gradient(const ir::Node& node, std::string_view why = "it has no gradient");

// Each gives the gradient of one input.
Value pointwise_gradient(const Backprop& step, int input);
Value movement_gradient(const Backprop& step, int input);
Value indexing_gradient(const Backprop& step, int input);
Value heavy_gradient(const Backprop& step, int input);
Value list_gradient(const Backprop& step, int input);

// For the minimum that ends a ReLU6, adds the gradient of the whole function, which then stays fused on the
// way forwards. Returns whether the node is one.
bool differentiate_relu6(const Backprop& step);

// Null for a composite that has no rule of its own. Otherwise only the first operand has a gradient.
Value composite_gradient(const Backprop& step);

// These add to the tape the gradients of all the node's inputs, given those of its results.
void differentiate_regions(Tape& tape, const ir::Node& node, const Values& gradients);
void differentiate_loop(Tape& tape, const ir::Node& loop, const Values& gradients);

void differentiate_lstm(const Backprop& step);

Recording record_loop(const ir::Node& loop, const Values& inputs);

// Throws unless running the node a second time gives the same results, and changes nothing.
void expect_repeatable(const ir::Node& node);

// Undoes the broadcasting of x, but for its last `kept` axes.
Value sum_to(Value gradient, Value x, int kept = 0);

// Each element's place in x, as int64 of the same shape.
Value positions_in(Value x);

// The gradient of x for an op that only picks elements, given what it makes of positions_in(x).
Value route(Value x, Value picked, Value dy);

// The gradient of the second operand of a product.
Value right_factor_gradient(const ir::MatMul& how, Value a, Value dy);

// `like` is a list whose items have the same shapes.
Value add_lists(Value a, Value b, Value like);
Value zero_list(const ir::Type& type, Value length);

}  // namespace thaw::autodiff
