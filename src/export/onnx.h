#pragma once

// Core to ONNX. First rewrite/ turns the graph into the core ops that ONNX has a counterpart for, in the
// dtypes that runtimes have kernels for. Then onnx/ translates those one by one, and writes the file.

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/state.h"

namespace thaw::onnx {

inline constexpr int kOldestOpset = 13;
inline constexpr int kDefaultOpset = 15;
inline constexpr int kNewestOpset = 21;

// An input or output of the exported model.
struct Terminal {
  std::string name;
  bool as_nchw = false;  // The core graph has it as NHWC.
};

struct Options {
  std::vector<Terminal> inputs;  // One for each of the graph's parameters.
  std::vector<Terminal> outputs;
  int opset = 0;  // By default kDefaultOpset, or the first after it that the graph needs.
};

// A node that cannot be exported.
struct Refusal {
  ir::Origin origin;
  std::string reason;
  int opset = 0;  // The first that could express it, if any can.
};

struct Model;

struct Export {
  std::shared_ptr<const Model> model;  // Null if anything was refused.
  std::vector<Refusal> refusals;
  std::vector<std::string> notes;  // Where the model cannot behave quite as TensorFlow's does.
  int opset = 0;
  int64_t node_count = 0;
};

struct Stateless {
  ir::GraphPtr
      graph;  // Its last parameters are the variables' values before a call, and its last results after.
  std::vector<std::shared_ptr<ir::Variable>> variables;
};
Stateless expose_state(const ir::Graph& graph);

Export export_graph(const ir::Graph& graph, const Options& options);

// Whole or not at all. The weights go to a second file if asked to, or if one file cannot hold them. Returns
// that file's path, or else nothing.
std::string save(const Model& model, const std::string& path, bool external_data);

}  // namespace thaw::onnx
