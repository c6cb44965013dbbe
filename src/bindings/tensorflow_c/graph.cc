#include "bindings/tensorflow_c/graph.h"

#include <cstdlib>
#include <sstream>

#include "bindings/tensorflow_c/buffer.h"
#include "bindings/tensorflow_c/status.h"
#include "bindings/tensorflow_c/tensor.h"
#include "frontends/common/own_files.h"
#include "frontends/tensorflow/files/graph_reader.h"
#include "frontends/tensorflow/import/registry.h"
#include "io/wire.h"

namespace thaw::tensorflow_c {
namespace {

// In GraphDef and NodeDef.
constexpr int kNodeField = 1;
constexpr int kDeviceField = 4;

tf::ModelFile without_state(tf::ModelFile file) {
  file.checkpoint = nullptr;
  file.init_ops.clear();
  file.encoded = {};
  return file;
}

// A tensor that is not decoded keeps the whole message in memory. But one value may stand for a vast tensor,
// so this stops at a multiple of the message's size.
void decode_constants(const std::vector<tf::NodeDef>& nodes, double& budget) {
  for (const tf::NodeDef& node : nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      for (const tf::LazyTensor& tensor : attribute.tensors) {
        if (!tensor.type().dtype()) continue;
        const double bytes =
            static_cast<double>(element_count(tensor.shape())) * size_of(*tensor.type().dtype());
        if (bytes > budget) continue;
        tensor.get();
        budget -= bytes;
      }
    }
  }
}

tf::ModelFile read_graph_def(std::string_view message) {
  const io::Bytes bytes{std::string(message)};
  tf::ModelFile file;
  try {
    file = model_of(tf::parse_graph(bytes, bytes.view()));
    double budget = 2.0 * message.size();
    decode_constants(file.graph.nodes, budget);
    for (const auto& [name, function] : file.graph.functions) decode_constants(function.nodes, budget);
  } catch (const Error& error) {
    fail("the buffer does not hold a binary GraphDef: {}", error.what());
  }
  file.encoded = {bytes, bytes.view()};
  return file;
}

PartialShape static_shape(const TF_Graph* graph, TF_Output output) {
  graph->shared->expect(output);
  const TF_Operation& operation = *output.oper;
  // The handle of a variable or a table, which the core does not hold as a tensor.
  if (operation.inputs.empty() && operation.output_types[output.index].is_resource()) return Shape();
  return operation.part->shapes.of({operation.node, output.index});
}

}  // namespace

Part::Part(const Graph& owner, tf::ModelFile read, const TF_ImportGraphDefOptions& options)
    : graph(owner), file(without_state(read)), index(file.graph), shapes(*this) {
  // Any nodes after those in the message are the reader's own.
  const std::vector<std::string_view> messages = io::repeated_field(read.encoded.graph, kNodeField);
  for (size_t i = 0; i < messages.size(); ++i) {
    const tf::NodeDef& node = file.graph.nodes[i];
    const std::string_view device = io::bytes_field(messages[i], kDeviceField);
    operations.push_back({this, &node, options.prefix + node.name,
                          device.empty() ? options.default_device : std::string(device),
                          output_types_of(node)});
  }
  for (TF_Operation& operation : operations) connect(operation);
}

Types Part::output_types_of(const tf::NodeDef& node) const {
  const auto function = file.graph.functions.find(node.op);
  const std::optional<OpSignature> signature =
      function == file.graph.functions.end() ? signature_of(node.op) : signature_of(function->second);
  if (signature) return types_of(signature->outputs, node);
  if (!tf::find_op(node.op))
    refuse(TF_NOT_FOUND, "{} has the op {}, which neither TensorFlow nor Thaw has built in", quote(node.name),
           quote(node.op));
  return Types(index.output_count(node));  // One of TensorFlow Text's, say. Its types show only in a run.
}

void Part::connect(TF_Operation& operation) {
  for (const std::string& name : operation.node->inputs) {
    const auto [node, output] = index.resolve(name);
    const size_t position = node ? node - file.graph.nodes.data() : operations.size();
    if (position >= operations.size())
      fail("{} reads {}, which is not in the graph", quote(operation.name), quote(name));
    TF_Operation& source = operations[position];
    if (output == tf::kControl) {
      source.control_outputs.push_back(&operation);
      operation.control_inputs.push_back(&source);
      continue;
    }
    if (output >= source.output_types.size())
      fail("{} reads {}, but there is no such output", quote(operation.name), quote(name));
    if (output >= source.consumers.size()) source.consumers.resize(output + 1);
    source.consumers[output].push_back({&operation, static_cast<int>(operation.inputs.size())});
    operation.inputs.push_back({&source, output});
  }
}

void Graph::add(std::unique_ptr<Part> part) {
  const std::lock_guard lock(mutex_);
  for (const TF_Operation& operation : part->operations) {
    if (by_name_.contains(operation.name))
      fail("the graph already has a node {}, so this import needs a prefix", quote(operation.name));
  }
  for (TF_Operation& operation : parts_.emplace_back(std::move(part))->operations) {
    operations_.push_back(&operation);
    by_name_.emplace(operation.name, &operation);
  }
}

TF_Operation* Graph::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

TF_Operation* Graph::at(size_t position) const {
  const std::lock_guard lock(mutex_);
  return position < operations_.size() ? operations_[position] : nullptr;
}

void Graph::expect(const TF_Operation* operation) const {
  if (!operation)
    fail("an operation is NULL, as TF_GraphOperationByName gives for an unknown name or one with \":0\"");
  if (&operation->part->graph != this) fail("{} belongs to another graph", quote(operation->name));
}

void Graph::expect(TF_Output output) const {
  expect(output.oper);
  if (output.index < 0 || output.index >= TF_OperationNumOutputs(output.oper))
    refuse(TF_OUT_OF_RANGE, "{} has no output {}", quote(output.oper->name), output.index);
}

std::vector<std::string> allowed_paths() {
  const char* const setting = std::getenv("THAW_ALLOWED_PATHS");
  std::istringstream list(setting ? setting : "");
  std::vector<std::string> paths;
  for (std::string path; std::getline(list, path, ':');) {
    if (!path.empty()) paths.push_back(path);
  }
  return paths;
}

tf::ModelFile model_of(tf::GraphDef graph) {
  return {.own_files = std::make_shared<frontend::OwnFiles>(".", allowed_paths()), .graph = std::move(graph)};
}

}  // namespace thaw::tensorflow_c

using namespace thaw;
using namespace thaw::tensorflow_c;

TF_Graph* TF_NewGraph() { return new TF_Graph{std::make_shared<Graph>()}; }
void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return new TF_ImportGraphDefOptions; }
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  options->prefix = prefix;
  if (*prefix && !options->prefix.ends_with('/')) options->prefix += '/';
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options, const char* device) {
  options->default_device = device;
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  attempt(status, [&] {
    if (options->maps_inputs)
      unsupported("Thaw's libtensorflow cannot map an import's inputs: feed them instead");
    graph->shared->add(std::make_unique<Part>(*graph->shared, read_graph_def(view_of(graph_def)), *options));
  });
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) { return graph->shared->find(name); }

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  TF_Operation* const operation = graph->shared->at(*position);
  if (operation) ++*position;
  return operation;
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  const auto rank = [&] {
    const PartialShape shape = static_shape(graph, output);
    return shape ? static_cast<int>(shape->size()) : -1;
  };
  return attempt(status, rank, -1);
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank, TF_Status* status) {
  attempt(status, [&] {
    const PartialShape shape = static_shape(graph, output);
    const int64_t known = shape ? std::ssize(*shape) : -1;
    if (rank != known)
      fail("output {} of {} has rank {}, not {}", output.index, quote(output.oper->name), known, rank);
    if (shape) std::ranges::copy(*shape, dims);
  });
}
