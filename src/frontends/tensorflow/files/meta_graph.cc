// Reads a MetaGraphDef: signatures, assets, the saver and the init ops.

#include "frontends/tensorflow/files/graph_reader.h"
#include "frontends/tensorflow/files/tensor_proto.h"
#include "io/wire.h"

// Field numbers are those of tensorflow.proto, in this folder.

namespace thaw::tf {
namespace {

constexpr TfType kInt64{9};

using MessageMap = std::map<std::string, std::string_view, std::less<>>;

MessageMap map_field(std::string_view message, int number) {
  MessageMap map;
  for (std::string_view item : io::repeated_field(message, number)) {
    const io::MapEntry entry(item);
    map[entry.key] = entry.value;
  }
  return map;
}

std::string tensor_name(std::string_view name) {
  return std::string(name) + (name.find(':') == std::string_view::npos ? ":0" : "");
}

TensorInfo parse_dense(const std::string& key, std::string_view message) {
  TensorInfo info{.key = key, .tensor = tensor_name(io::bytes_field(message, 1))};
  info.type = type_from(io::integer_field(message, 2));
  for (std::string_view shape : io::repeated_field(message, 3)) info.shape = parse_shape(shape);
  return info;
}

void add_tensors(const std::string& key, std::string_view message, std::vector<TensorInfo>& tensors) {
  const TensorInfo whole = parse_dense(key, message);
  if (const std::string_view sparse = io::bytes_field(message, 4); !sparse.empty()) {
    const int64_t rank = whole.shape ? std::ssize(*whole.shape) : kUnknown;
    tensors.push_back(
        {key + "/values", tensor_name(io::bytes_field(sparse, 1)), whole.type, Shape{kUnknown}});
    tensors.push_back(
        {key + "/indices", tensor_name(io::bytes_field(sparse, 2)), kInt64, Shape{kUnknown, rank}});
    tensors.push_back({key + "/dense_shape", tensor_name(io::bytes_field(sparse, 3)), kInt64, Shape{rank}});
  } else if (const std::string_view composite = io::bytes_field(message, 5); !composite.empty()) {
    int index = 0;
    for (std::string_view component : io::repeated_field(composite, 2)) {
      tensors.push_back(parse_dense(key + "/" + std::to_string(index++), component));
    }
  } else {
    tensors.push_back(whole);
  }
}

std::vector<TensorInfo> parse_tensors(std::string_view signature, int number) {
  std::vector<TensorInfo> tensors;
  for (const auto& [key, message] : map_field(signature, number)) add_tensors(key, message, tensors);
  std::ranges::sort(tensors, {}, &TensorInfo::key);
  return tensors;
}

Signature parse_signature(const io::Bytes& file, const std::string& key, std::string_view message) {
  Signature signature{key, std::string(io::bytes_field(message, 3)), parse_tensors(message, 1),
                      parse_tensors(message, 2)};
  const MessageMap defaults = map_field(message, 4);
  for (TensorInfo& input : signature.inputs) {
    if (defaults.contains(input.key)) input.default_value = parse_tensor(file, defaults.at(input.key));
  }
  return signature;
}

// The values of a collection, if it is of that kind.
enum class CollectionKind { Nodes = 1, Any = 5 };
std::vector<std::string_view> collected(const MessageMap& collections, std::string_view name,
                                        CollectionKind kind) {
  const auto found = collections.find(name);
  if (found == collections.end()) return {};
  return io::repeated_field(io::bytes_field(found->second, static_cast<int>(kind)), 1);
}

std::vector<Asset> parse_assets(std::string_view meta_graph, const MessageMap& collections) {
  std::vector<std::string_view> definitions = io::repeated_field(meta_graph, 6);
  if (definitions.empty()) {
    for (std::string_view any : collected(collections, "saved_model_assets", CollectionKind::Any)) {
      definitions.push_back(io::bytes_field(any, 2));
    }
  }
  std::vector<Asset> assets;
  for (std::string_view definition : definitions) {
    assets.push_back({parse_dense("", io::bytes_field(definition, 1)).tensor,
                      std::string(io::bytes_field(definition, 2))});
  }
  return assets;
}

std::vector<std::string> parse_init_ops(const MessageMap& signatures, const MessageMap& collections) {
  std::vector<std::string> names;
  if (const auto init = signatures.find("__saved_model_init_op"); init != signatures.end()) {
    for (const TensorInfo& output : parse_tensors(init->second, 2)) names.push_back(output.tensor);
  }
  for (std::string_view collection : {"saved_model_main_op", "legacy_init_op", "table_initializer"}) {
    if (!names.empty()) break;
    for (std::string_view name : collected(collections, collection, CollectionKind::Nodes)) {
      names.emplace_back(name);
    }
  }
  for (std::string& name : names) name = name.substr(0, name.find(':'));
  return names;
}

}  // namespace

std::vector<std::string> parse_tags(std::string_view meta_graph) {
  const std::vector<std::string_view> tags = io::repeated_field(io::bytes_field(meta_graph, 1), 4);
  return {tags.begin(), tags.end()};
}

void parse_meta_graph(const io::Bytes& file, std::string_view message, ModelFile& model) {
  model.tags = parse_tags(message);
  model.tensorflow_version = io::bytes_field(io::bytes_field(message, 1), 5);
  model.encoded = {file, io::bytes_field(message, 2), message};
  model.graph = parse_graph(file, model.encoded.graph);

  const std::string_view saver = io::bytes_field(message, 3);
  if (const std::string_view restore_op = io::bytes_field(saver, 3); !restore_op.empty()) {
    model.saver = {tensor_name(io::bytes_field(saver, 1)),
                   std::string(restore_op.substr(0, restore_op.find(':')))};
  }

  const MessageMap collections = map_field(message, 4);
  const MessageMap signatures = map_field(message, 5);
  for (const auto& [key, signature] : signatures) {
    if (!key.starts_with("__")) model.signatures.push_back(parse_signature(file, key, signature));
  }
  model.assets = parse_assets(message, collections);
  model.init_ops = parse_init_ops(signatures, collections);
}

}  // namespace thaw::tf
