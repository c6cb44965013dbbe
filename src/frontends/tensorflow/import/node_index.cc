#include "frontends/tensorflow/import/node_index.h"

#include <charconv>

#include "frontends/tensorflow/import/registry.h"
#include "thaw/plugin.h"

namespace thaw::tf {
namespace {

// Until this version, a placeholder's shape could not tell a scalar from an unknown rank.
constexpr int kLastProducerWithoutScalarShapes = 21;

// Far more than any node has, and small enough to add up.
constexpr int kMaxOutputs = 1 << 20;

std::optional<int> parse_position(std::string_view digits) {
  int position = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), position);
  if (error != std::errc() || end != digits.data() + digits.size()) return {};
  if (position < 0 || position >= kMaxOutputs) return {};
  return position;
}

// The length of a list of outputs, from the attribute that is their number or their types.
int list_length(const NodeDef& node, std::string_view key) {
  const Attribute* attribute = find_attribute(node, key);
  if (!attribute) return 0;
  if (attribute->integers.empty()) return static_cast<int>(attribute->types.size());
  // One output is enough for the op's lowering to say what is wrong.
  const int64_t length = attribute->integers[0];
  return length < 0 || length > kMaxOutputs ? 1 : static_cast<int>(length);
}

struct NamedOutput {
  std::string_view name;
  int count;
};

// As in OpEntry::outputs.
std::string_view output_names(const CustomOps* custom_ops, const std::string& op) {
  if (custom_ops && custom_ops->contains(op)) {
    const char* names = custom_ops->at(op)->outputs;
    return names ? names : "";
  }
  const OpEntry* entry = find_op(op);
  return entry ? entry->outputs : "";
}

// Empty for an op that has one named output.
std::vector<NamedOutput> named_outputs(const GraphDef& graph, const CustomOps* custom_ops,
                                       const NodeDef& node) {
  std::vector<NamedOutput> outputs;
  if (const auto function = graph.functions.find(node.op); function != graph.functions.end()) {
    for (const ArgDef& output : function->second.outputs) outputs.push_back({output.name, 1});
  } else {
    for (const std::string_view word : split_words(output_names(custom_ops, node.op))) {
      const size_t star = word.find('*');
      const int count = star == std::string_view::npos ? 1 : list_length(node, word.substr(star + 1));
      outputs.push_back({word.substr(0, star), count});
    }
  }
  return outputs;
}

}  // namespace

std::string tensor_name(Endpoint endpoint) {
  if (endpoint.output == kControl) return endpoint.node->name;
  return fmt::format("{}:{}", endpoint.node->name, endpoint.output);
}

NodeIndex::NodeIndex(const GraphDef& graph, const CustomOps* custom_ops)
    : NodeIndex(graph, graph.nodes, {}, custom_ops) {
  is_function_ = false;
}

NodeIndex::NodeIndex(const GraphDef& graph, std::span<const NodeDef> nodes,
                     std::span<const NodeDef> arguments, const CustomOps* custom_ops)
    : graph_(graph), custom_ops_(custom_ops), is_function_(true) {
  nodes_.reserve(nodes.size());
  for (const NodeDef& node : nodes) {
    if (!nodes_.emplace(node.name, &node).second) fail("the graph has two nodes named {}", quote(node.name));
  }
  for (const NodeDef& argument : arguments) arguments_.emplace(argument.name, &argument);
}

const NodeDef* NodeIndex::find(std::string_view name) const {
  if (const auto node = nodes_.find(name); node != nodes_.end()) return node->second;
  const auto argument = arguments_.find(name);
  return argument == arguments_.end() ? nullptr : argument->second;
}

Endpoint NodeIndex::resolve(std::string_view input) const {
  if (input.starts_with('^')) return {find(input.substr(1)), kControl};
  if (is_function_) return resolve_in_function(input);
  const size_t colon = input.rfind(':');
  if (colon != std::string_view::npos) {
    if (const auto position = parse_position(input.substr(colon + 1))) {
      return {find(input.substr(0, colon)), *position};
    }
  }
  return {find(input), 0};
}

Endpoint NodeIndex::resolve_in_function(std::string_view input) const {
  const size_t colon = input.find(':');
  const std::string_view name = input.substr(0, colon);
  const std::string_view rest = colon == std::string_view::npos ? "" : input.substr(colon + 1);
  if (rest.empty() || rest == "0") {
    const auto argument = arguments_.find(name);
    return {argument == arguments_.end() ? find(name) : argument->second, 0};
  }
  const NodeDef* node = find(name);
  if (const auto output = parse_position(rest)) return {node, *output};
  const size_t second_colon = rest.find(':');
  const auto position = second_colon == std::string_view::npos
                            ? std::optional(0)
                            : parse_position(rest.substr(second_colon + 1));
  if (!node || !position) return {};
  const int first = first_output_named(*node, rest.substr(0, second_colon));
  return first < 0 ? Endpoint{} : Endpoint{node, first + *position};
}

int NodeIndex::first_output_named(const NodeDef& node, std::string_view name) const {
  const std::vector<NamedOutput> outputs = named_outputs(graph_, custom_ops_, node);
  int first = 0;
  for (const NamedOutput& output : outputs) {
    if (output.name == name) return first;
    first += output.count;
  }
  return outputs.empty() ? 0 : -1;
}

const NodeDef* NodeIndex::first_input(const NodeDef& node) const {
  return node.inputs.empty() || node.inputs[0].starts_with('^') ? nullptr : resolve(node.inputs[0]).node;
}

int NodeIndex::output_count(const NodeDef& node) const {
  if (has_op(node, "Split SplitV")) return list_length(node, "num_split");
  if (has_op(node, "Unpack")) return list_length(node, "num");
  if (has_op(node, "IdentityN While StatelessWhile")) return list_length(node, "T");
  if (has_op(node, "PartitionedCall StatefulPartitionedCall If StatelessIf Case StatelessCase")) {
    return list_length(node, "Tout");
  }
  const std::vector<NamedOutput> outputs = named_outputs(graph_, custom_ops_, node);
  int count = outputs.empty() ? 1 : 0;
  for (const NamedOutput& output : outputs) count += output.count;
  return count;
}

const Attribute* find_attribute(const NodeDef& node, std::string_view key) {
  const auto found = node.attributes.find(key);
  return found == node.attributes.end() ? nullptr : &found->second;
}

bool has_op(const NodeDef& node, std::string_view ops) {
  if (node.op.empty()) return false;
  for (size_t at = ops.find(node.op); at != std::string_view::npos; at = ops.find(node.op, at + 1)) {
    const size_t end = at + node.op.size();
    if ((at == 0 || ops[at - 1] == ' ') && (end == ops.size() || ops[end] == ' ')) return true;
  }
  return false;
}

bool is_placeholder(const NodeDef& node) {
  return has_op(node, "Placeholder PlaceholderV2 PlaceholderWithDefault");
}

PartialShape declared_shape(const NodeDef& node, int producer) {
  const Attribute* attribute = find_attribute(node, "shape");
  if (!attribute || attribute->shapes.empty()) return {};
  const PartialShape& shape = attribute->shapes[0];
  const bool is_ambiguous =
      node.op == "Variable" || (node.op == "Placeholder" && producer <= kLastProducerWithoutScalarShapes);
  return is_ambiguous && shape && shape->empty() ? PartialShape() : shape;
}

}  // namespace thaw::tf
