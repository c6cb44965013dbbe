#include "frontends/tensorflow/write/node_graph.h"

#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/error.h"
#include "frontends/tensorflow/files/text_format.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "io/file.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

using io::bytes_field;
using io::repeated_field;

// Field numbers of TensorFlow's messages.
constexpr int kInnerMessage = 2;  // SavedModel.meta_graphs, and MetaGraphDef.graph_def.
constexpr int kGraphNode = 1, kGraphLibrary = 2, kGraphVersions = 4;
constexpr int kNodeName = 1, kNodeOp = 2, kNodeInput = 3, kNodeAttribute = 5;
constexpr int kEntryKey = 1, kEntryValue = 2, kAttributeType = 6;

void add_bytes(std::string& message, int number, std::string_view bytes) {
  protozero::pbf_writer(message).add_bytes(number, bytes.data(), bytes.size());
}

io::Bytes binary_file(const ModelFile& model) {
  const io::Bytes file = io::Bytes::of_file(model.path);
  const auto text_type = text_message_type(file.view());
  return text_type ? io::Bytes(text_to_binary(file.view(), *text_type, model.path)) : file;
}

std::string_view graph_in(std::string_view message, const ModelFile& model) {
  if (model.all_tag_sets.empty()) return message;
  if (model.format.starts_with("SavedModel")) {
    const auto chosen = std::find(model.all_tag_sets.begin(), model.all_tag_sets.end(), model.tags);
    message = repeated_field(message, kInnerMessage).at(chosen - model.all_tag_sets.begin());
  }
  return bytes_field(message, kInnerMessage);
}

// Without its device, and without the attributes that tie it to other nodes.
std::string copy_node(std::string_view graph, const std::string& name, const std::vector<NodeInput>& inputs) {
  for (std::string_view node : repeated_field(graph, kGraphNode)) {
    if (bytes_field(node, kNodeName) != name) continue;
    std::string copy;
    add_bytes(copy, kNodeName, name);
    add_bytes(copy, kNodeOp, bytes_field(node, kNodeOp));
    for (const NodeInput& input : inputs) add_bytes(copy, kNodeInput, input.name);
    for (std::string_view attribute : repeated_field(node, kNodeAttribute)) {
      if (!bytes_field(attribute, kEntryKey).starts_with('_')) add_bytes(copy, kNodeAttribute, attribute);
    }
    return copy;
  }
  fail("the file has no node {}", quote(name));
}

std::string placeholder(const NodeInput& input) {
  std::string type, attribute, node;
  protozero::pbf_writer(type).add_enum(kAttributeType, stored_type(input.dtype.value()).code);
  add_bytes(attribute, kEntryKey, "dtype");
  add_bytes(attribute, kEntryValue, type);
  add_bytes(node, kNodeName, input.name);
  add_bytes(node, kNodeOp, "Placeholder");
  add_bytes(node, kNodeAttribute, attribute);
  return node;
}

}  // namespace

std::string node_graph(const ModelFile& model, const std::string& node,
                       const std::vector<NodeInput>& inputs) {
  const io::Bytes file = binary_file(model);
  const std::string_view source = graph_in(file.view(), model);
  std::string graph;
  std::set<std::string> added;
  for (const NodeInput& input : inputs) {
    if (!added.insert(input.name).second) continue;
    add_bytes(graph, kGraphNode, input.dtype ? placeholder(input) : copy_node(source, input.name, {}));
  }
  add_bytes(graph, kGraphNode, copy_node(source, node, inputs));
  add_bytes(graph, kGraphLibrary, bytes_field(source, kGraphLibrary));
  add_bytes(graph, kGraphVersions, bytes_field(source, kGraphVersions));
  return graph;
}

}  // namespace thaw::tf
