#include "frontends/tensorflow/files/model_file.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "frontends/common/own_files.h"
#include "frontends/tensorflow/files/graph_reader.h"
#include "frontends/tensorflow/files/locate.h"
#include "frontends/tensorflow/files/text_format.h"
#include "io/foreign_files.h"
#include "io/wire.h"
#include "thaw/options.h"

namespace thaw::tf {
namespace {

namespace fs = std::filesystem;

std::string_view first_field(std::string_view message, int number) {
  for (io::Fields field(message); field.next();) {
    if (field.number() == number && field.is_bytes()) return field.bytes();
  }
  return {};
}

// Whether the first node has a name and an op, which is an identifier.
bool is_graph(std::string_view message) {
  try {
    const std::string_view node = first_field(message, 1);
    const std::string_view op = first_field(node, 2);
    return !first_field(node, 1).empty() && !op.empty() &&
           std::ranges::all_of(op, [](char letter) { return letter > ' '; });
  } catch (const Error&) {
    return false;
  }
}

// The files have no magic number, but each type keeps the one before it in field 2.
std::optional<MessageType> binary_message_type(std::string_view message) {
  try {
    for (MessageType type : {MessageType::GraphDef, MessageType::MetaGraphDef, MessageType::SavedModel}) {
      if (is_graph(message)) return type;
      message = first_field(message, 2);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

struct Message {
  io::Bytes bytes;  // Binary.
  MessageType type;
  bool was_text = false;
};

Message read_message(const std::string& path) {
  const io::Bytes file = io::Bytes::of_file(path);
  if (const auto type = binary_message_type(file.view())) return {file, *type};
  const std::string_view text = io::without_byte_order_mark(file.view());
  const auto type = text_message_type(text);
  if (!type || type == MessageType::CheckpointState) io::reject_as_model(path, file.view());
  return {io::Bytes(text_to_binary(text, *type, path)), *type, true};
}

std::string spelled(const std::vector<std::string>& tags) {
  std::string text;
  for (const std::string& tag : tags) text += (text.empty() ? "" : ",") + tag;
  return quote(text);
}

size_t choose_meta_graph(const ModelFile& model, const std::optional<std::vector<std::string>>& requested) {
  if (!requested && model.all_tag_sets.size() == 1) return 0;
  const auto as_set = [](const std::vector<std::string>& tags) {
    std::set<std::string> set(tags.begin(), tags.end());
    set.erase("");
    return set;
  };
  const std::vector<std::string> wanted = requested.value_or(std::vector<std::string>{"serve"});
  std::string choices;
  for (size_t index = 0; index < model.all_tag_sets.size(); ++index) {
    if (as_set(model.all_tag_sets[index]) == as_set(wanted)) return index;
    choices += (index == 0 ? "" : " or ") + spelled(model.all_tag_sets[index]);
  }
  if (choices.empty()) io::fail_as_damaged(model.path, "it holds no graph");
  fail("{} has no graph with the tags {}\nuse --tag {}", quote(model.path), spelled(wanted), choices);
}

template <class Parse>
void parse_or_blame(const std::string& path, Parse parse) {
  try {
    parse();
  } catch (const Error& error) {
    if (error.has_advice()) throw;
    io::fail_as_damaged(path, error.what());
  }
}

// Empty if there are no weights.
std::string prefix_of_weights(const ModelPaths& paths, MessageType type) {
  if (!paths.checkpoint.empty()) return paths.checkpoint;
  fs::path prefix = paths.graph;
  if (type == MessageType::SavedModel) {
    prefix.replace_filename("variables/variables");
  } else if (prefix.extension() == ".meta") {
    prefix.replace_extension();
  } else {
    return "";
  }
  return has_weights(prefix) ? prefix : "";
}

std::shared_ptr<const Checkpoint> open_weights(const std::string& prefix, const ModelLocation& location) {
  if (prefix.empty()) return nullptr;
  const Vicinity vicinity(location.checkpoint.empty() ? location.path : location.checkpoint,
                          location.allowed_paths);
  for (const std::string& file : weight_files(prefix)) vicinity.admit(file);
  return Checkpoint::open(prefix);
}

std::string describe_format(const Message& message, const ModelFile& model) {
  const std::string text = message.was_text ? " (text)" : "";
  if (message.type == MessageType::SavedModel) return "SavedModel" + text;
  if (message.type == MessageType::GraphDef) {
    return model.checkpoint ? "GraphDef" + text + " with a checkpoint" : "frozen GraphDef" + text;
  }
  if (!model.checkpoint) return "MetaGraph" + text;
  return is_file(model.checkpoint->prefix() + ".index") ? "checkpoint" : "checkpoint (V1)";
}

void read_meta_graph(const Message& message, const ModelLocation& location, ModelFile& model) {
  const std::string_view bytes = message.bytes.view();
  const bool is_saved_model = message.type == MessageType::SavedModel;
  const std::vector<std::string_view> meta_graphs =
      is_saved_model ? io::repeated_field(bytes, 2) : std::vector{bytes};
  for (std::string_view meta_graph : meta_graphs) model.all_tag_sets.push_back(parse_tags(meta_graph));
  const std::string_view chosen = meta_graphs[is_saved_model ? choose_meta_graph(model, location.tags) : 0];
  parse_meta_graph(message.bytes, chosen, model);
  if (model.signatures.empty()) offer_concrete_functions(chosen, model);
}

void read_plain_graph(const Message& message, ModelFile& model) {
  model.encoded = {message.bytes, message.bytes.view()};
  model.graph = parse_graph(message.bytes, model.encoded.graph);
  // A GraphDef has no collections. Keeping this node is the way to freeze a graph that has lookup tables.
  const auto tables = std::ranges::find(model.graph.nodes, "init_all_tables", &NodeDef::name);
  if (tables != model.graph.nodes.end()) model.init_ops.push_back(tables->name);
}

// Besides the graph's. Gives the assets their paths.
void add_parts(frontend::OwnFiles& files, MessageType type, ModelFile& model) {
  if (model.checkpoint) {
    for (const std::string& file : weight_files(model.checkpoint->prefix())) files.add(file);
  }
  for (Asset& asset : model.assets) asset.path = files.add_asset(asset.path);
  if (type != MessageType::SavedModel) return;
  for (const char* name : {"assets", "assets.extra", "fingerprint.pb", "keras_metadata.pb"}) {
    const fs::path part = fs::path(model.folder) / name;
    // A link to a folder could lead to any number of files.
    if (std::error_code absent; is_file(part) || !fs::is_symlink(part, absent)) files.add(part);
  }
}

}  // namespace

ModelFile read_model(const ModelLocation& location) {
  if (std::ranges::count(location.allowed_paths, "") > 0) fail("an allowed path cannot be empty");
  const ModelPaths paths = locate(location);
  ModelFile model{.path = paths.graph, .folder = fs::absolute(paths.graph).parent_path()};
  const auto files = std::make_shared<frontend::OwnFiles>(model.folder, location.allowed_paths);
  files->add(paths.graph);
  const Message message = read_message(paths.graph);
  for (const std::string& path : location.allowed_paths) model.allowed_paths.push_back(fs::absolute(path));
  model.checkpoint = open_weights(prefix_of_weights(paths, message.type), location);
  parse_or_blame(paths.graph, [&] {
    if (message.type == MessageType::GraphDef) return read_plain_graph(message, model);
    read_meta_graph(message, location, model);
  });
  if (model.graph.nodes.empty()) io::fail_as_damaged(paths.graph, "its graph has no nodes");
  message.bytes.expect_unchanged();
  message.bytes.evict(message.bytes.view());
  add_parts(*files, message.type, model);
  model.own_files = files;
  model.format = describe_format(message, model);
  return model;
}

ModelFile read_model(const std::string& path, const LoadOptions& options) {
  return read_model({path, options.checkpoint, options.tags, options.allowed_paths});
}

}  // namespace thaw::tf
