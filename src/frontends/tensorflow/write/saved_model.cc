// A new SavedModel has the form of TensorFlow 1's, a graph with a saver, which every later version loads.

#include "frontends/tensorflow/write/saved_model.h"

#include <filesystem>

#include "base/error.h"
#include "frontends/common/own_files.h"
#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/files/saved_model_folder.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "io/atomic_folder.h"

namespace thaw::tf {
namespace {

namespace fs = std::filesystem;

constexpr const char* kInitSignature = "__saved_model_init_op";

io::MessageWriter map_entry(std::string_view key, const io::MessageWriter& value) {
  return io::MessageWriter().text(1, key).nested(2, value);
}

io::MessageWriter encode_tensor_info(const TensorInfo& info) {
  return io::MessageWriter()
      .text(1, info.tensor)
      .integer(2, info.type.code)
      .nested(3, encode_shape(info.shape));
}

io::MessageWriter encode_signature_def(const Signature& signature) {
  io::MessageWriter message;
  for (const TensorInfo& input : signature.inputs) {
    message.nested(1, map_entry(input.key, encode_tensor_info(input)));
    if (input.default_value) message.nested(4, map_entry(input.key, encode_tensor(*input.default_value)));
  }
  for (const TensorInfo& output : signature.outputs)
    message.nested(2, map_entry(output.key, encode_tensor_info(output)));
  return message.text(3, signature.method);
}

// A name that no node has, or has as its scope.
std::string free_scope(const GraphDef& graph, std::string name) {
  while (std::ranges::any_of(graph.nodes, [&](const NodeDef& node) { return node.name.starts_with(name); }))
    name += '_';
  return name;
}

// Adds the nodes that save and restore the variables, and tells the MetaGraphDef of them.
void add_saver(GraphDef& graph, const Bundle& variables, const std::set<std::string>& frozen,
               io::MessageWriter& meta_graph) {
  const std::string scope = free_scope(graph, "save") + "/";
  const TfType text = stored_type(DType::String);
  const std::vector<std::string> header = {scope + "Const", scope + "names", scope + "slices"};
  NodeDef restore{scope + "RestoreV2", "RestoreV2", header}, restore_all{scope + "restore_all", "NoOp"};
  std::vector<std::string> names, saved = header;
  std::vector<NodeDef> added;
  io::MessageWriter definitions, trainable;
  for (const NodeIndex index(graph); const auto& [name, stored] : variables) {
    const bool is_resource = index.find(name)->op == "VarHandleOp";
    const Attributes typed = {{is_resource ? "dtype" : "T", of_type(stored.type)}};
    const std::string read = scope + name + "/read", assign = scope + name + "/assign";
    added.push_back({read, is_resource ? "ReadVariableOp" : "Identity", {name}, typed});
    added.push_back({assign,
                     is_resource ? "AssignVariableOp" : "Assign",
                     {name, fmt::format("{}:{}", restore.name, names.size())},
                     typed});
    restore.attributes["dtypes"].types.push_back(stored.type);
    restore_all.inputs.push_back("^" + assign);
    names.push_back(name);
    saved.push_back(read);
    io::MessageWriter definition;
    definition.text(1, name + ":0").text(2, assign).text(3, read + ":0").integer(5, is_resource);
    definitions.nested(1, definition.integer(7, !frozen.contains(name)));
    if (!frozen.contains(name)) trainable.nested(1, definition);
  }
  mark_as_list(restore.attributes, "dtypes");
  graph.nodes.insert(
      graph.nodes.end(),
      {constant(header[0], text, Tensor::scalar<std::string>("model")),
       constant(header[1], text, Tensor::vector(names)),
       constant(header[2], text, Tensor(DType::String, {std::ssize(names)})),
       restore,
       restore_all,
       {scope + "SaveV2", "SaveV2", saved, restore.attributes},
       {scope + "saved", "Identity", {header[0], "^" + scope + "SaveV2"}, {{"T", of_type(text)}}}});
  graph.nodes.insert(graph.nodes.end(), added.begin(), added.end());

  constexpr int kCheckpointV2 = 2;
  io::MessageWriter saver;
  saver.text(1, header[0] + ":0").text(2, scope + "saved:0").text(3, restore_all.name);
  meta_graph.nested(3, saver.integer(7, kCheckpointV2));
  meta_graph.nested(4, map_entry("variables", io::MessageWriter().nested(2, definitions)));
  meta_graph.nested(4, map_entry("trainable_variables", io::MessageWriter().nested(2, trainable)));
}

// Returns the signature that names it.
Signature add_init_op(ModelFile& file) {
  NodeDef all{free_scope(file.graph, "initialize"), "NoOp"};
  for (const std::string& name : file.init_ops) all.inputs.push_back("^" + name);
  file.graph.nodes.push_back(all);
  return {.key = kInitSignature, .outputs = {{kInitSignature, all.name}}};
}

std::vector<std::string> named_tensors(const ModelFile& file) {
  std::vector<std::string> tensors;
  for (const Signature& signature : file.signatures) {
    for (const TensorInfo& info : signature.inputs) tensors.push_back(info.tensor);
    for (const TensorInfo& info : signature.outputs) tensors.push_back(info.tensor);
  }
  for (const Asset& asset : file.assets) tensors.push_back(asset.tensor);
  return tensors;
}

// Only the original's saver knows where in the checkpoint a table's entries are.
void expect_no_stored_table(const ModelFile& file) {
  for (const NodeDef& node : file.graph.nodes) {
    if (file.checkpoint && node.op.starts_with("Mutable") && node.op.find("HashTable") != std::string::npos) {
      unsupported(
          "the table {} would be saved without its entries\nstart from a SavedModel that has variables",
          quote(node.name));
    }
  }
}

// Adds a file or a folder of the model's, if it is there.
void add_files(SavedModel& model, const ModelFile& file, const fs::path& name) {
  std::error_code ignored;
  const fs::path path = fs::path(file.folder) / name;
  if (fs::is_regular_file(path, ignored)) {
    model.files[name] = io::Bytes(io::read_file(io::path_inside(file.folder, name, file.allowed_paths)));
  } else if (!fs::is_symlink(path, ignored) || !name.has_parent_path()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored))
      add_files(model, file, name / entry.path().filename());
  }
}

}  // namespace

SavedModel copy_saved_model_files(const ModelFile& file) {
  SavedModel model;
  model.files[file.format.ends_with("(text)") ? "saved_model.pbtxt" : "saved_model.pb"] =
      io::Bytes(io::read_file(file.path));
  // Not fingerprint.pb, which would identify other weights.
  for (const char* name : {"keras_metadata.pb", "assets", "assets.extra"}) add_files(model, file, name);
  file.own_files->expect_unchanged();
  return model;
}

SavedModel make_saved_model(ModelFile file, Bundle variables, const std::set<std::string>& frozen) {
  if (!file.init_ops.empty()) file.signatures.push_back(add_init_op(file));
  keep_needed_nodes(file.graph, named_tensors(file));
  expect_no_stored_table(file);
  std::erase_if(variables,
                [index = NodeIndex(file.graph)](const auto& entry) { return !index.find(entry.first); });

  SavedModel model{.variables = std::move(variables)};
  io::MessageWriter meta_graph;
  meta_graph.nested(1, io::MessageWriter().text(4, "serve"));
  if (!model.variables.empty()) add_saver(file.graph, model.variables, frozen, meta_graph);
  meta_graph.nested(2, encode(file.graph));
  for (const Signature& signature : file.signatures)
    meta_graph.nested(5, map_entry(signature.key, encode_signature_def(signature)));
  for (const Asset& asset : file.assets) {
    // Assets in different folders may share a name.
    std::string name = fs::path(asset.path).filename();
    while (model.files.contains("assets/" + name)) name.insert(0, "_");
    model.files["assets/" + name] = io::Bytes(file.own_files->read(asset.path));
    meta_graph.nested(6,
                      io::MessageWriter().nested(1, io::MessageWriter().text(1, asset.tensor)).text(2, name));
  }
  const io::MessageWriter whole = io::MessageWriter().integer(1, 1).nested(2, meta_graph);
  if (whole.size() > io::MessageWriter::kMaxSize)
    unsupported("the model's graph would be over protobuf's limit of 2 GB");
  model.files["saved_model.pb"] = io::Bytes(whole.to_string());
  return model;
}

void write_saved_model(const SavedModel& model, const std::string& folder) {
  io::AtomicFolder target(folder, is_sealed_saved_model, io::AtomicFolder::Refuse::AtCommit);
  const auto place = [&](const std::string& name) {
    const fs::path path = fs::path(target.temporary_path()) / name;
    std::error_code ignored;  // Writing the file will say why.
    fs::create_directories(path.parent_path(), ignored);
    return path.string();
  };
  for (const auto& [name, bytes] : model.files) io::write_file(place(name), bytes.view());
  const std::string prefix = place("variables/variables");
  if (!model.variables.empty()) write_bundle(model.variables, prefix);
  seal_saved_model(target.temporary_path());
  target.commit();
}

}  // namespace thaw::tf
