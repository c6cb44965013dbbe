#pragma once

// TensorFlow graph to TensorFlow graph: cutting, inlining and freezing. These stay above the core, because
// what they give must load in TensorFlow with its names and ops intact.

#include <span>

#include "frontends/common/excerpt.h"
#include "frontends/tensorflow/files/model_file.h"
#include "frontends/tensorflow/files/tensor_proto.h"
#include "frontends/tensorflow/import/node_index.h"
#include "io/message_writer.h"

namespace thaw::tf {

// The nodes that run to compute the fetches from the feeds, in the order of the file.
std::vector<const NodeDef*> nodes_between(const NodeIndex& index, std::span<const Endpoint> feeds,
                                          std::span<const Endpoint> fetches);

// Where to cut a graph so that some part of it, with work to do, is rid of some nodes. The larger comes
// first.
std::vector<frontend::Excerpt::Cut> cuts_around(const NodeIndex& index, std::span<const Endpoint> feeds,
                                                std::span<const Endpoint> fetches,
                                                const std::vector<std::string>& nodes);

// Replaces the calls on the way to the named tensors by their functions' nodes. A call's outputs keep their
// names. The functions of loops and branches stay functions.
void inline_calls(GraphDef& graph, const std::vector<std::string>& tensors);
void inline_all_calls(GraphDef& graph);

// A tensor that becomes a placeholder, if it is not one.
struct Input {
  std::string tensor;
  TfType type;
  PartialShape shape;
};

struct Frozen {
  GraphDef graph;
  std::vector<std::string> inputs;  // The tensors to feed for the given inputs.
  int64_t variable_count = 0;
  std::vector<std::string> notes;
};

// What the outputs need, with constants for variables. Throws if the model depends on changing them.
Frozen freeze(const ModelFile& file, const std::vector<Input>& inputs,
              const std::vector<std::string>& outputs);

Attribute of_type(TfType type);
NodeDef constant(std::string name, TfType type, const Tensor& value);

// Drops the nodes that the named tensors do not need.
void keep_needed_nodes(GraphDef& graph, const std::vector<std::string>& tensors);
void keep_needed_functions(GraphDef& graph);

io::MessageWriter encode(const GraphDef& graph);
io::MessageWriter encode_shape(const PartialShape& shape);
io::MessageWriter encode_tensor(const LazyTensor& stored);

}  // namespace thaw::tf
