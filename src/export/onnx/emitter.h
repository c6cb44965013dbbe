#pragma once

// Adds nodes to a model. Equal constants, and equal nodes on equal inputs, are added once.

#include <unordered_map>

#include "base/function_ref.h"
#include "export/onnx/model.h"

namespace thaw::onnx {

// Axis i of an ONNX tensor is axis order[i] of the core value that it stands for.
using Order = std::vector<int>;

Order natural_order(int rank);
Order channels_first(int rank);

// Where in the order each axis is.
Order inverse(const Order& order);

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Order& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

// Runs core ops on constants.
Tensor evaluate(FunctionRef<ir::Value()> build);

class Emitter {
 public:
  explicit Emitter(int opset);

  int opset() const { return model_->opset; }

  // What the ports that are made from now on are named after.
  void set_origin(std::string_view name) { origin_ = name; }

  Port new_port(DType dtype, bool is_sequence = false);

  // One result, of the first input's dtype unless the op is known to give another.
  Port operator()(std::string_view op, const Ports& inputs, const Attributes& attributes = {});

  // Results of the same types as `like`.
  Ports add(std::string_view op, const Ports& inputs, const Attributes& attributes, const Ports& like);

  Port constant(const Tensor& value, const Order& order = {});
  Port integers(const Shape& values) { return constant(Tensor::vector(values)); }
  Port integer(int64_t value) { return constant(Tensor::scalar(value)); }
  Port scalar(DType dtype, double value);

  Port cast(Port x, DType dtype);
  Port pick(Port vector, const Shape& positions) { return (*this)("Gather", {vector, integers(positions)}); }
  Port join(const Ports& vectors) { return (*this)("Concat", vectors, {{"axis", 0}}); }
  Port to_vector(Port scalar) { return (*this)("Unsqueeze", {scalar, integers({0})}); }

  using Body = FunctionRef<Ports()>;

  // The nodes that `body` adds. They may use any port that was made before.
  std::shared_ptr<Graph> subgraph(std::vector<Declaration> inputs, Body body);
  Ports branch(Port condition, Body then_body, Body else_body);
  Ports branch(Port condition, const std::shared_ptr<Graph>& first, const std::shared_ptr<Graph>& second);

  // Makes the run fail unless all of `condition` is true, at a node that has the message in its name.
  void expect(Port condition, int rank, std::string_view message);

  // An int64 zero that each expectation so far has passed on, so that whatever reads it needs them all.
  Port verdict;

  // The outputs may be any ports.
  std::shared_ptr<Model> finish(std::vector<Declaration> inputs, std::vector<Declaration> outputs);

 private:
  struct Scope {
    std::shared_ptr<Graph> graph = std::make_shared<Graph>();
    std::unordered_map<std::string, Ports> made;
  };

  void add_output(Declaration output);
  Port copy(Port x);

  std::shared_ptr<Model> model_ = std::make_shared<Model>();
  std::vector<Scope> scopes_;         // The innermost last.
  std::vector<const Graph*> makers_;  // For each port, the graph with the node that gives it, or null.
  std::unordered_map<std::string, Initializer> constants_;
  std::string origin_ = "value";
};

}  // namespace thaw::onnx
