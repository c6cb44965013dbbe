#pragma once

// Writes graphs in protobuf's text format, briefly.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "base/convert.h"
#include "base/function_ref.h"
#include "support/errors.h"
#include "thaw/model.h"

namespace thaw::testing {

using Names = std::vector<std::string>;

inline std::string attr(const std::string& key, const std::string& value) {
  return fmt::format(" attr {{ key: '{}' value {{ {} }} }}", key, value);
}

inline std::string dims(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format(" dim {{ size: {} }}", size);
  return text;
}

inline std::string typed(const Shape& shape, const std::string& type = "FLOAT") {
  return attr("dtype", "type: DT_" + type) + attr("shape", "shape {" + dims(shape) + "}");
}

inline std::string calls(const std::string& key, const std::string& function,
                         const std::string& attributes = "") {
  return attr(key, fmt::format("func {{ name: '{}' {} }}", function, attributes));
}

inline std::string node(const std::string& name, const std::string& op, const Names& inputs = {},
                        const std::string& attributes = "") {
  std::string text = fmt::format("node {{ name: '{}' op: '{}'", name, op);
  for (const std::string& input : inputs) text += fmt::format(" input: '{}'", input);
  return text + attributes + " }\n";
}

inline std::string placeholder(const std::string& name, const Shape& shape = {},
                               const std::string& type = "FLOAT") {
  return node(name, "Placeholder", {}, typed(shape, type));
}

// `values` is the rest of the TensorProto, such as "float_val: [1, 2]".
inline std::string constant(const std::string& name, const std::string& type, const std::string& values,
                            const Shape& shape = {}, const Names& controls = {}) {
  const std::string tensor =
      fmt::format("tensor {{ dtype: DT_{} tensor_shape {{{}}} {} }}", type, dims(shape), values);
  return node(name, "Const", controls, attr("dtype", "type: DT_" + type) + attr("value", tensor));
}

inline std::string number(const std::string& name, double value, const Names& controls = {}) {
  return constant(name, "FLOAT", fmt::format("float_val: {}", value), {}, controls);
}

// A function of floats. Its outputs are named out0, out1 and so on.
inline std::string function(const std::string& name, const Names& arguments, std::string nodes,
                            const Names& returns, const Names& effects = {}) {
  std::string signature, rest;
  for (const std::string& argument : arguments)
    signature += fmt::format(" input_arg {{ name: '{}' }}", argument);
  for (size_t i = 0; i < returns.size(); ++i) {
    signature += fmt::format(" output_arg {{ name: 'out{}' }}", i);
    rest += fmt::format(" ret {{ key: 'out{}' value: '{}' }}", i, returns[i]);
  }
  for (const std::string& effect : effects)
    rest += fmt::format(" control_ret {{ key: '{0}' value: '{0}' }}", effect);
  for (size_t at = 0; (at = nodes.find("node {", at)) != std::string::npos;) nodes.insert(at += 4, "_def");
  return fmt::format("function {{ signature {{ name: '{}'{} }} {}{} }}\n", name, signature, nodes, rest);
}

inline std::string library(const std::string& functions) { return "library {\n" + functions + "}\n"; }

// A graph in a temporary file.
class GraphFile {
 public:
  explicit GraphFile(const std::string& graph, int producer = 1000)
      : path_(::testing::TempDir() + "thaw-graph-XXXXXX") {
    std::FILE* file = fdopen(mkstemp(path_.data()), "w");
    fmt::print(file, "{}versions {{ producer: {} }}\n", graph, producer);
    std::fclose(file);
  }
  ~GraphFile() { std::remove(path_.c_str()); }
  GraphFile(const GraphFile&) = delete;
  GraphFile& operator=(const GraphFile&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

inline Model load(const std::string& graph, const LoadOptions& options = {}) {
  return Model::load(GraphFile(graph).path(), options);
}

inline Tensor scalar(float value) { return Tensor::scalar(value); }

using Numbers = std::vector<double>;

inline Numbers run(const Model& model, const NamedTensors& feeds, const std::string& output) {
  return to_doubles(model.run(feeds, {output}).at(output));
}

using test::error_of;

inline std::string error_of(const Model& model, const NamedTensors& feeds, const std::string& output) {
  return error_of([&] { model.run(feeds, {output}); });
}

}  // namespace thaw::testing
