#pragma once

// Core nodes as TensorFlow's, in a graph or in the body of a function.

#include <map>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "ir/graph.h"

namespace thaw::tf::from_core {

struct Wire {
  std::string tensor;
  DType dtype;  // Of a list, DType::List.
};
using Wires = std::vector<Wire>;

struct OpSpelling {
  std::string_view name;
  std::string_view type_attributes = "T";  // One for each of the first inputs, or "-" where there is none.
  std::string_view output = "output";      // A function refers to tensors by this.
};

Attribute type_attribute(DType dtype);
inline Attribute integer_attribute(int64_t value) { return {.integers = {value}}; }
inline Attribute flag_attribute(bool value) { return {.booleans = {value}}; }

class Translator {
 public:
  // It appends to `nodes`, which are the graph's own or those of one of its functions.
  Translator(GraphDef& graph, std::vector<NodeDef>& nodes) : graph_(graph), nodes_(nodes) {}

  Wires translate(const ir::Graph& graph, Wires arguments);

  // A node that gives the value once all the checks so far have passed.
  NodeDef result(const std::string& name, const Wire& value) const;

  // The nearest name that TensorFlow allows and no other node has.
  std::string claim_name(std::string wanted);

  // The result is taken to have the first input's type.
  Wire add(OpSpelling op, const Wires& inputs, Attributes attributes = {});
  // Another output of the node that was added last.
  std::string output(std::string_view name, int position, int position_in_name = 0) const;

  Wire constant(const Tensor& value);
  Wire scalar(DType dtype, double value);
  Wire integers(const Shape& values) { return constant(Tensor::vector(values)); }
  Wire cast(const Wire& x, DType dtype);

 private:
  Wires translate(const ir::Node& node, const Wires& in);
  Wires branch(const ir::Node& node, const Wires& in);
  Wires loop(const ir::Node& node, Wires in);
  Wires call(std::string_view op, const Wires& inputs, Attributes attributes,
             const std::vector<ir::Type>& results);
  Attribute function(const Wires& parameters, FunctionRef<Wires(Translator&, const Wires&)> define);
  void check(const ir::Node& node, const Wires& in);

  GraphDef& graph_;
  std::vector<NodeDef>& nodes_;
  std::string scope_;
  std::map<std::string, int> claims_;
  std::vector<std::string> checks_;
};

// For the families without regions or effects. Each gives nothing for a node that it has no spelling for.
Wires translate_pointwise(Translator& to, const ir::Node& node, const Wires& in);
Wires translate_movement(Translator& to, const ir::Node& node, const Wires& in);
Wires translate_indexing(Translator& to, const ir::Node& node, const Wires& in);
Wires translate_reduction(Translator& to, const ir::Node& node, const Wires& in);
Wires translate_layer(Translator& to, const ir::Node& node, const Wires& in);
Wires translate_list(Translator& to, const ir::Node& node, const Wires& in);

}  // namespace thaw::tf::from_core
