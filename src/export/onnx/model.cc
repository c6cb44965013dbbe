#include "export/onnx/model.h"

#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "io/message_writer.h"

// Field numbers are those of onnx.proto.

namespace thaw::onnx {
namespace {

enum AttributeType : uint8_t { kFloat = 1, kInt = 2, kString = 3, kGraph = 5, kInts = 7, kStrings = 8 };

constexpr const char* kMlDomain = "ai.onnx.ml";
constexpr int kMlOpset = 2;

// Shape inference reads shapes and axes, and cannot follow them to another file.
constexpr size_t kSmallestExternal = 1024;
// A runtime can then map each weight.
constexpr int64_t kExternalAlignment = 4096;

io::MessageWriter attribute_named(std::string_view name, AttributeType type) {
  return std::move(io::MessageWriter().text(1, name).integer(20, type));
}

int ir_version(int opset) { return opset <= 14 ? 7 : opset <= 18 ? 8 : opset <= 20 ? 9 : 10; }

int64_t prune(Graph& graph, std::vector<bool>& is_live) {
  for (const Declaration& output : graph.outputs) is_live[output.port.id] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](Port port) { return is_live[port.id]; });
  };
  int64_t count = 0;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (const Port input : node->inputs) {
      if (input) is_live[input.id] = true;
    }
    for (const Attribute& attribute : node->attributes) {
      if (attribute.graph) count += prune(*attribute.graph, is_live);
    }
  }
  std::erase_if(graph.nodes, is_dead);
  return count + std::ssize(graph.nodes);
}

class Encoder {
 public:
  // With a `data_file`, large weights go to data() instead.
  Encoder(const Model& model, std::string data_file)
      : model_(model), data_file_(std::move(data_file)), names_(model.origins.size()) {
    for (const auto* terminals : {&model.graph.inputs, &model.graph.outputs}) {
      for (const Declaration& terminal : *terminals) taken_.insert(names_[terminal.port.id] = terminal.name);
    }
  }

  const io::MessageWriter& data() const { return data_; }

  io::MessageWriter encode() {
    io::MessageWriter main = graph(model_.graph);
    for (const Initializer& initializer : model_.initializers) main.nested(5, tensor(initializer));
    io::MessageWriter model;
    model.integer(1, ir_version(model_.opset)).text(2, "thaw").text(3, THAW_VERSION).nested(7, main);
    model.nested(8, io::MessageWriter().text(1, "").integer(2, model_.opset));
    if (uses_ml_) model.nested(8, io::MessageWriter().text(1, kMlDomain).integer(2, kMlOpset));
    return model;
  }

 private:
  const std::string& name(Port port) {
    std::string& name = names_[port.id];
    if (!name.empty()) return name;
    const std::string& origin = model_.origins[port.id];
    do {
      name = fmt::format("{}__{}", origin, serials_[origin]++);
    } while (!taken_.insert(name).second);
    return name;
  }

  io::MessageWriter declaration(const Declaration& declared) {
    io::MessageWriter tensor_type, type;
    tensor_type.integer(1, type_code(declared.port.dtype));
    if (declared.shape) {
      io::MessageWriter shape;
      for (const int64_t size : *declared.shape) {
        io::MessageWriter dimension;
        if (size >= 0) dimension.integer(1, size);
        if (size < kUnknown) dimension.text(2, fmt::format("size_{}", kUnknown - size));
        shape.nested(1, dimension);
      }
      tensor_type.nested(2, shape);
    }
    type.nested(1, tensor_type);
    if (declared.port.is_sequence) type = io::MessageWriter().nested(4, io::MessageWriter().nested(1, type));
    return std::move(io::MessageWriter().text(1, name(declared.port)).nested(2, type));
  }

  io::MessageWriter node(const Node& source) {
    io::MessageWriter node;
    for (const Port input : source.inputs) node.text(1, input ? name(input) : "");
    for (const Port output : source.outputs) node.text(2, name(output));
    node.text(3, name(source.outputs[0])).text(4, source.op);
    for (const Attribute& attribute : source.attributes) {
      io::MessageWriter encoded;
      encoded.append(attribute.encoded);
      node.nested(5, attribute.graph ? encoded.nested(6, graph(*attribute.graph)) : encoded);
    }
    if (source.op == "LabelEncoder") {
      uses_ml_ = true;
      node.text(7, kMlDomain);
    }
    return node;
  }

  io::MessageWriter graph(const Graph& source) {
    io::MessageWriter graph;
    const int number = graph_count_++;
    for (const Node& one : source.nodes) graph.nested(1, node(one));
    graph.text(2, number == 0 ? "main" : fmt::format("region_{}", number));
    for (const Declaration& input : source.inputs) graph.nested(11, declaration(input));
    for (const Declaration& output : source.outputs) graph.nested(12, declaration(output));
    return graph;
  }

  io::MessageWriter tensor(const Initializer& initializer) {
    const Tensor& value = initializer.value;
    io::MessageWriter tensor;
    for (const int64_t size : value.shape()) tensor.integer(1, size);
    tensor.integer(2, type_code(value.dtype())).text(8, name(initializer.port));
    if (value.dtype() == DType::String) {
      for (const std::string& text : value.values<std::string>()) tensor.text(6, text);
    } else if (data_file_.empty() || value.byte_size() < kSmallestExternal) {
      tensor.elements(9, value);
    } else {
      data_.append(std::string(round_up(data_.size(), kExternalAlignment) - data_.size(), '\0'));
      tensor.nested(13, io::MessageWriter().text(1, "location").text(2, data_file_));
      tensor.nested(13, io::MessageWriter().text(1, "offset").text(2, std::to_string(data_.size())));
      tensor.nested(13, io::MessageWriter().text(1, "length").text(2, std::to_string(value.byte_size())));
      tensor.integer(14, 1);
      data_.append(value);
    }
    return tensor;
  }

  const Model& model_;
  std::string data_file_;
  io::MessageWriter data_;
  std::vector<std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> serials_;
  int graph_count_ = 0;
  bool uses_ml_ = false;
};

}  // namespace

Attribute::Attribute(std::string_view name, int64_t integer)
    : encoded(attribute_named(name, kInt).integer(3, integer).to_string()) {}

Attribute::Attribute(std::string_view name, float real)
    : encoded(attribute_named(name, kFloat).real(2, real).to_string()) {}

Attribute::Attribute(std::string_view name, const char* text)
    : encoded(attribute_named(name, kString).text(4, text).to_string()) {}

Attribute::Attribute(std::string_view name, const Shape& integers) {
  io::MessageWriter message = attribute_named(name, kInts);
  for (const int64_t integer : integers) message.integer(8, integer);
  encoded = message.to_string();
}

Attribute::Attribute(std::string_view name, std::span<const std::string> texts) {
  io::MessageWriter message = attribute_named(name, kStrings);
  for (const std::string& text : texts) message.text(9, text);
  encoded = message.to_string();
}

Attribute::Attribute(std::string_view name, std::shared_ptr<Graph> graph)
    : encoded(attribute_named(name, kGraph).to_string()), graph(std::move(graph)) {}

int type_code(DType dtype) {
  // In the order of DType.
  constexpr int kCodes[] = {9, 3, 5, 6, 7, 2, 4, 12, 13, 10, 16, 1, 11, 14, 15, 8};
  static_assert(std::size(kCodes) == static_cast<size_t>(DType::List));
  return kCodes[static_cast<int>(dtype)];
}

int64_t prune(Model& model) {
  std::vector<bool> is_live(model.origins.size());
  const int64_t count = prune(model.graph, is_live);
  std::erase_if(model.initializers, [&](const Initializer& one) { return !is_live[one.port.id]; });
  return count;
}

std::string save(const Model& model, const std::string& path, bool external_data) {
  io::AtomicFile file(path);
  io::MessageWriter message = external_data ? io::MessageWriter() : Encoder(model, "").encode();
  std::optional<io::AtomicFile> data_file;
  const std::string data_path = path + ".data";
  if (external_data || message.size() > io::MessageWriter::kMaxSize) {
    Encoder encoder(model, std::filesystem::path(data_path).filename());
    message = encoder.encode();
    if (message.size() > io::MessageWriter::kMaxSize)
      unsupported("even without its weights, the model is over 2 GB");
    if (encoder.data().size() > 0) encoder.data().write_to(data_file.emplace(data_path), data_path);
  }
  message.write_to(file, path);
  if (data_file) data_file->commit();
  file.commit();
  return data_file ? data_path : "";
}

}  // namespace thaw::onnx
