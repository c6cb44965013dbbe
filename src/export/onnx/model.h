#pragma once

// ONNX's messages as plain structures.

#include <optional>

#include "base/shape.h"
#include "export/onnx.h"

namespace thaw::onnx {

// A value of the model. It gets its name when the model is written.
struct Port {
  int id = -1;  // An optional operand that is left out has none.
  DType dtype = DType::F32;
  bool is_sequence = false;

  explicit operator bool() const { return id >= 0; }
};
using Ports = std::vector<Port>;

// A graph's input or output. A size below kUnknown is unknown too, but equal wherever it occurs.
struct Declaration {
  Port port;
  PartialShape shape;
  std::string name;  // Empty in a subgraph.
};

struct Graph;

struct Attribute {
  Attribute(std::string_view name, int64_t integer);
  Attribute(std::string_view name, int integer) : Attribute(name, int64_t{integer}) {}
  Attribute(std::string_view name, float real);
  Attribute(std::string_view name, const char* text);
  Attribute(std::string_view name, const Shape& integers);
  Attribute(std::string_view name, std::span<const std::string> texts);
  Attribute(std::string_view name, std::shared_ptr<Graph> graph);

  std::string encoded;  // All but the graph.
  std::shared_ptr<Graph> graph;
};
using Attributes = std::vector<Attribute>;

struct Node {
  std::string op;
  Ports inputs;
  Ports outputs;
  Attributes attributes;
};

struct Graph {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::vector<Node> nodes;
};

struct Initializer {
  Port port;
  Tensor value;
};

struct Model {
  int opset = 0;
  Graph graph;
  std::vector<Initializer> initializers;  // Subgraphs use them too.
  std::vector<std::string> origins;       // For each port, the source node that it is named after.
};

// The value of TensorProto.DataType.
int type_code(DType dtype);

// Drops the nodes and initialisers that no output needs. Returns how many nodes remain.
int64_t prune(Model& model);

}  // namespace thaw::onnx
