#pragma once

// A TF_Graph is a list of parts, one for each import. No edge joins two parts, so each is a model of its own,
// and adding one disturbs no session.

#include <mutex>
#include <unordered_map>

#include "bindings/tensorflow_c/op_signatures.h"
#include "bindings/tensorflow_c/static_shapes.h"
#include "frontends/tensorflow/files/model_file.h"
#include "tensorflow/c/c_api.h"

namespace thaw::tensorflow_c {
class Part;
}

struct TF_Operation {
  thaw::tensorflow_c::Part* part;
  const thaw::tf::NodeDef* node;
  std::string name;  // With the import's prefix, which the node's lacks.
  std::string device;
  thaw::tensorflow_c::Types output_types;
  std::vector<TF_Output> inputs;
  std::vector<std::vector<TF_Input>> consumers;  // Of each output, up to the last that has any.
  std::vector<TF_Operation*> control_inputs;
  std::vector<TF_Operation*> control_outputs;
};

struct TF_ImportGraphDefOptions {
  std::string prefix;  // Empty, or ends in a slash.
  std::string default_device;
  bool maps_inputs = false;
};

namespace thaw::tensorflow_c {

class Graph;

class Part {
 public:
  // Throws if the file's graph is not well formed.
  Part(const Graph& owner, tf::ModelFile read, const TF_ImportGraphDefOptions& options);

  const Graph& graph;
  const tf::ModelFile file;  // With no values for its variables, as a new session has it.
  const tf::NodeIndex index;
  StaticShapes shapes;
  std::vector<TF_Operation> operations;

 private:
  Types output_types_of(const tf::NodeDef& node) const;
  void connect(TF_Operation& operation);
};

// Thread-safe.
class Graph {
 public:
  // Throws, and changes nothing, if a name is taken.
  void add(std::unique_ptr<Part> part);

  // Null if there is none.
  TF_Operation* find(std::string_view name) const;
  TF_Operation* at(size_t position) const;

  // These throw unless the graph has it.
  void expect(const TF_Operation* operation) const;
  void expect(TF_Output output) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Part>> parts_;
  std::vector<TF_Operation*> operations_;
  std::unordered_map<std::string_view, TF_Operation*> by_name_;
};

// Where a graph may read besides its own assets, from THAW_ALLOWED_PATHS.
std::vector<std::string> allowed_paths();

// A graph that came from no file. Its relative paths start at the working folder.
tf::ModelFile model_of(tf::GraphDef graph);

}  // namespace thaw::tensorflow_c

struct TF_Graph {
  std::shared_ptr<thaw::tensorflow_c::Graph> shared;  // With its sessions.
};
