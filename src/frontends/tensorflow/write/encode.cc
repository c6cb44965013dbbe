// Writes a graph as a binary GraphDef.

#include <cstring>

#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/write/graph_def.h"

// Field numbers are those of files/tensorflow.proto.

namespace thaw::tf {
namespace {

void add_attributes(io::MessageWriter& message, int field, const Attributes& attributes);

io::MessageWriter encode_attribute(const Attribute& attribute, bool is_list) {
  io::MessageWriter values;
  if (!attribute.placeholder.empty()) return values.text(9, attribute.placeholder);
  for (const std::string& text : attribute.strings) values.text(2, text);
  for (const int64_t integer : attribute.integers) values.integer(3, integer);
  for (const float real : attribute.floats) values.real(4, real);
  for (const bool flag : attribute.booleans) values.integer(5, flag);
  for (const TfType type : attribute.types) values.integer(6, type.code);
  for (const PartialShape& shape : attribute.shapes) values.nested(7, encode_shape(shape));
  for (const LazyTensor& tensor : attribute.tensors) values.nested(8, encode_tensor(tensor));
  for (const FunctionName& function : attribute.functions) {
    io::MessageWriter named;
    named.text(1, function.name);
    if (function.attributes) add_attributes(named, 2, *function.attributes);
    values.nested(is_list ? 9 : 10, named);
  }
  return is_list ? io::MessageWriter().nested(1, values) : values;
}

// Those that begin with "_" are hints about devices, shapes and nodes that may be gone.
void add_attributes(io::MessageWriter& message, int field, const Attributes& attributes) {
  for (const auto& [key, attribute] : attributes) {
    if (!key.starts_with('_'))
      message.nested(field, io::MessageWriter().text(1, key).nested(
                                2, encode_attribute(attribute, is_list(attributes, key))));
  }
}

io::MessageWriter encode_node(const NodeDef& node) {
  io::MessageWriter message;
  message.text(1, node.name).text(2, node.op);
  for (const std::string& input : node.inputs) message.text(3, input);
  add_attributes(message, 5, node.attributes);
  return message;
}

io::MessageWriter encode_signature(const FunctionDef& function) {
  io::MessageWriter signature;
  signature.text(1, function.name);
  std::map<std::string, const char*> parameters;
  for (const int field : {2, 3}) {
    for (const ArgDef& argument : field == 2 ? function.inputs : function.outputs) {
      io::MessageWriter message;
      message.text(1, argument.name).integer(3, argument.type.code).text(4, argument.type_attribute);
      signature.nested(field,
                       message.text(5, argument.number_attribute).text(6, argument.type_list_attribute));
      parameters.insert({{argument.type_attribute, "type"},
                         {argument.number_attribute, "int"},
                         {argument.type_list_attribute, "list(type)"}});
    }
  }
  for (const auto& [name, type] : parameters) {
    io::MessageWriter parameter;
    parameter.text(1, name).text(2, type);
    if (const auto fallback = function.default_attributes.find(name);
        fallback != function.default_attributes.end())
      parameter.nested(3, encode_attribute(fallback->second, std::string_view(type).starts_with("list")));
    if (!name.empty()) signature.nested(4, parameter);
  }
  // Calling a pure function stateful only keeps TensorFlow from folding it.
  signature.integer(17, 1);
  for (const std::string& name : function.control_returns) signature.text(20, name);
  return signature;
}

io::MessageWriter encode_function(const FunctionDef& function) {
  io::MessageWriter message;
  message.nested(1, encode_signature(function));
  for (const NodeDef& node : function.nodes) message.nested(3, encode_node(node));
  for (const auto& [output, tensor] : function.returns)
    message.nested(4, io::MessageWriter().text(1, output).text(2, tensor));
  for (const std::string& name : function.control_returns)
    message.nested(6, io::MessageWriter().text(1, name).text(2, name));
  return message;
}

}  // namespace

io::MessageWriter encode_shape(const PartialShape& shape) {
  io::MessageWriter message;
  if (!shape) return message.integer(3, 1);
  for (const int64_t size : *shape) message.nested(2, io::MessageWriter().integer(1, size));
  return message;
}

io::MessageWriter encode_tensor(const LazyTensor& stored) {
  const Tensor& tensor = stored.get();
  io::MessageWriter message;
  message.integer(1, stored.type().code).nested(2, encode_shape(tensor.shape()));
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : tensor.values<std::string>()) message.text(8, text);
    return message;
  }
  // One value stands for a tensor that is filled with it.
  const bool is_filled =
      tensor.dtype() == DType::F32 && tensor.size() > 0 &&
      std::memcmp(tensor.bytes(), tensor.bytes() + sizeof(float), tensor.byte_size() - sizeof(float)) == 0;
  return is_filled ? message.real(5, *tensor.data<float>()) : message.elements(4, tensor);
}

io::MessageWriter encode(const GraphDef& graph) {
  io::MessageWriter message, library;
  for (const NodeDef& node : graph.nodes) message.nested(1, encode_node(node));
  for (const auto& [name, function] : graph.functions) library.nested(1, encode_function(function));
  if (!graph.functions.empty()) message.nested(2, library);
  return message.nested(4, io::MessageWriter().integer(1, graph.producer));
}

}  // namespace thaw::tf
