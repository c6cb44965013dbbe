#pragma once

// TensorFlow's graph messages as plain structures, so that protobuf's headers stay inside this layer.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"
#include "thaw/tensor.h"

namespace thaw::tf {

// A value of TensorFlow's DataType enumeration, as stored.
struct TfType {
  int code = 0;

  bool is_reference() const { return code > 100; }
  bool is_resource() const { return code % 100 == 20; }
  bool is_variant() const { return code % 100 == 21; }
  bool is_quantized() const;

  // A reference has its base type. Empty for resources, variants and the types that Thaw lacks.
  std::optional<DType> dtype() const;
  std::string name() const;
};

// A tensor that is decoded on first use, so that an unused one can neither block loading nor cost memory.
// Every call of get() returns the same storage. Thread-safe.
class LazyTensor {
 public:
  enum class Source { Memory, File };

  LazyTensor(TfType type, Shape shape, std::function<Tensor()> decode, Source source = Source::Memory);

  TfType type() const;
  const Shape& shape() const;
  const Tensor& get() const;

  // Decodes it now if that takes reading a file. A fault is left for get() to report.
  void preload() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

struct Attribute;
using Attributes = std::map<std::string, Attribute, std::less<>>;

// A function's name, with the attributes that fill its placeholders.
struct FunctionName {
  std::string name;
  std::shared_ptr<const Attributes> attributes;  // Null if there are none.
};

// A single value is held as a list of one. At most one of the lists is not empty.
struct Attribute {
  std::vector<std::string> strings;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  std::vector<bool> booleans;
  std::vector<TfType> types;
  std::vector<PartialShape> shapes;
  std::vector<LazyTensor> tensors;
  std::vector<FunctionName> functions;
  std::string placeholder;  // Inside a function: the name of the caller's attribute to use.
};

// Where a node stands in the file.
struct NodeHome {
  std::string function;  // Empty for the graph itself.
  std::string name;
};

struct NodeDef {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // As spelled in the file: "node", "node:2", "node:output:0", "^node".
  Attributes attributes;
  std::shared_ptr<const NodeHome> inlined_from;  // Null for most.
};

struct ArgDef {
  std::string name;
  TfType type;
  std::string type_attribute;
  std::string number_attribute;
  std::string type_list_attribute;
};

struct FunctionDef {
  std::string name;
  std::vector<ArgDef> inputs;
  std::vector<ArgDef> outputs;
  Attributes default_attributes;
  std::vector<NodeDef> nodes;
  std::map<std::string, std::string> returns;  // By the name of an output.
  std::vector<std::string> control_returns;    // Nodes that must run even if no output needs them.
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::map<std::string, FunctionDef, std::less<>> functions;
  int producer = 0;
};

// After this, the graph's constants no longer depend on what happens to its file.
void preload_constants(const GraphDef& graph);

}  // namespace thaw::tf
