#include "frontends/tensorflow/files/graph_reader.h"

#include "base/error.h"
#include "base/limits.h"
#include "frontends/tensorflow/files/attribute_lists.h"
#include "frontends/tensorflow/files/tensor_proto.h"
#include "io/wire.h"

// Field numbers are those of tensorflow.proto, in this folder.

namespace thaw::tf {
namespace {

// Until this version of GraphDef, a placeholder's empty shape meant any shape.
constexpr int kLastProducerWithoutScalarPlaceholders = 21;

Attribute parse_attribute(const io::Bytes& file, std::string_view message, int depth);

void add_attribute(const io::Bytes& file, std::string_view message, Attributes& attributes, int depth = 0) {
  io::MapEntry entry(message);
  Attribute attribute = parse_attribute(file, entry.value, depth);
  if (value_count(attribute) == 1 && !entry.key.starts_with('_') && !io::bytes_field(entry.value, 1).empty())
    mark_as_list(attributes, entry.key);
  attributes.insert_or_assign(std::move(entry.key), std::move(attribute));
}

FunctionName parse_function_name(const io::Bytes& file, std::string_view message, int depth) {
  if (depth > kMaxNesting) fail("attributes are nested more than {} deep", kMaxNesting);
  FunctionName function{.name = std::string(io::bytes_field(message, 1))};
  Attributes attributes;
  for (std::string_view entry : io::repeated_field(message, 2))
    add_attribute(file, entry, attributes, depth + 1);
  if (!attributes.empty()) function.attributes = std::make_shared<Attributes>(std::move(attributes));
  return function;
}

std::vector<int64_t> integers_of(const io::Fields& field) {
  std::vector<int64_t> values;
  field.append_to(values);
  return values;
}

// AttrValue and its list number these fields alike.
void add_values(const io::Bytes& file, const io::Fields& field, Attribute& attribute) {
  switch (field.number()) {
    case 2: return attribute.strings.push_back(field.text());
    case 3: return field.append_to(attribute.integers);
    case 4: return field.append_to(attribute.floats);
    case 5:
      for (int64_t value : integers_of(field)) attribute.booleans.push_back(value != 0);
      return;
    case 6:
      for (int64_t code : integers_of(field)) attribute.types.push_back(type_from(code));
      return;
    case 7: return attribute.shapes.push_back(parse_shape(field.bytes()));
    case 8: return attribute.tensors.push_back(parse_tensor(file, field.bytes()));
  }
}

Attribute parse_attribute(const io::Bytes& file, std::string_view message, int depth) {
  Attribute attribute;
  for (io::Fields field(message); field.next();) {
    switch (field.number()) {
      case 1:
        for (io::Fields item(field.bytes()); item.next();) {
          if (item.number() == 9)
            attribute.functions.push_back(parse_function_name(file, item.bytes(), depth));
          add_values(file, item, attribute);
        }
        break;
      case 9: attribute.placeholder = field.text(); break;
      case 10: attribute.functions.push_back(parse_function_name(file, field.bytes(), depth)); break;
      default: add_values(file, field, attribute);
    }
  }
  return attribute;
}

NodeDef parse_node(const io::Bytes& file, std::string_view message) {
  NodeDef node;
  for (io::Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: node.name = field.bytes(); break;
      case 2: node.op = field.bytes(); break;
      case 3: node.inputs.push_back(field.text()); break;
      case 5: add_attribute(file, field.bytes(), node.attributes); break;
    }
  }
  if (node.name.empty()) fail("a node has no name");
  if (node.op.empty()) fail("the node {} has no op", quote(node.name));
  return node;
}

ArgDef parse_argument(std::string_view message) {
  ArgDef argument;
  for (io::Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: argument.name = field.bytes(); break;
      case 3: argument.type = type_from(field.integer()); break;
      case 4: argument.type_attribute = field.bytes(); break;
      case 5: argument.number_attribute = field.bytes(); break;
      case 6: argument.type_list_attribute = field.bytes(); break;
    }
  }
  return argument;
}

void parse_function_signature(const io::Bytes& file, std::string_view message, FunctionDef& function) {
  for (io::Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 2: function.inputs.push_back(parse_argument(field.bytes())); break;
      case 3: function.outputs.push_back(parse_argument(field.bytes())); break;
      case 4:
        for (std::string_view value : io::repeated_field(field.bytes(), 3)) {
          function.default_attributes[std::string(io::bytes_field(field.bytes(), 1))] =
              parse_attribute(file, value, 0);
        }
        break;
    }
  }
}

FunctionDef parse_function(const io::Bytes& file, std::string_view message) {
  FunctionDef function;
  for (io::Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: parse_function_signature(file, field.bytes(), function); break;
      case 3: function.nodes.push_back(parse_node(file, field.bytes())); break;
      case 4: {
        const io::MapEntry entry(field.bytes());
        function.returns[entry.key] = entry.value;
        break;
      }
      case 6: function.control_returns.emplace_back(io::MapEntry(field.bytes()).value); break;
    }
  }
  std::ranges::sort(function.control_returns);  // A map's order in the file is arbitrary.
  return function;
}

void open_up_placeholder_shapes(GraphDef& graph) {
  for (NodeDef& node : graph.nodes) {
    const auto attribute = node.attributes.find("shape");
    if (node.op != "Placeholder" || attribute == node.attributes.end()) continue;
    for (PartialShape& shape : attribute->second.shapes) {
      if (shape && shape->empty()) shape.reset();
    }
  }
}

}  // namespace

GraphDef parse_graph(const io::Bytes& file, std::string_view message) {
  GraphDef graph;
  for (io::Fields field(message); field.next();) {
    switch (field.number()) {
      case 1: graph.nodes.push_back(parse_node(file, field.bytes())); break;
      case 2:
        for (std::string_view definition : io::repeated_field(field.bytes(), 1)) {
          FunctionDef function = parse_function(file, definition);
          const std::string name = function.name;
          graph.functions[name] = std::move(function);
        }
        break;
      case 4: graph.producer = static_cast<int>(io::integer_field(field.bytes(), 1)); break;
    }
  }
  if (graph.producer <= kLastProducerWithoutScalarPlaceholders) open_up_placeholder_shapes(graph);
  return graph;
}

}  // namespace thaw::tf
