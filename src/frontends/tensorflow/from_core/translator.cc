// Naming nodes, and the structure of a graph: branches and loops become functions, and checks assertions.

#include "frontends/tensorflow/from_core/translator.h"

#include <cctype>

#include "base/convert.h"
#include "base/error.h"
#include "base/text.h"
#include "frontends/tensorflow/files/attribute_lists.h"
#include "ir/custom_gradient.h"

namespace thaw::tf::from_core {
namespace {

constexpr TfType kVariant{21};

TfType type_of_wire(DType dtype) { return dtype == DType::List ? kVariant : stored_type(dtype); }

DType wire_dtype(const ir::Type& type) { return type.is_list() ? DType::List : type.dtype; }

void set_types(Attributes& attributes, const std::string& key, const Wires& wires) {
  Attribute& types = attributes[key];
  for (const Wire& wire : wires) types.types.push_back(type_of_wire(wire.dtype));
  mark_as_list(attributes, key);
}

// Those of `wires`, which stand for the node's inputs, that one of its regions captures.
Wires captured(const ir::Node& node, int region, const Wires& wires, size_t first_input) {
  const std::span<const ir::Value> captures = node.captures(region);
  const auto first = wires.begin() + (captures.data() - node.inputs.data() - first_input);
  return {first, first + std::ssize(captures)};
}

Wires joined(Wires first, const Wires& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

[[noreturn]] void refuse(const ir::Node& node) {
  const auto* host = node.op.get_if<ir::Host>();
  const Error error(Error::Kind::Unsupported,
                    fmt::format("Thaw cannot write {} into a new SavedModel",
                                host ? host->id.name : fmt::format("this {}", name_of(node.kind()))));
  throw node.origin ? error.at_node(node.origin->name, node.origin->op, "") : Error(error);
}

}  // namespace

Attribute type_attribute(DType dtype) { return of_type(type_of_wire(dtype)); }

std::string Translator::claim_name(std::string wanted) {
  const auto is_allowed = [](uint8_t letter) {
    return std::isalnum(letter) || std::string_view("_./-").find(letter) != std::string_view::npos;
  };
  std::ranges::replace_if(wanted, std::not_fn(is_allowed), '_');
  if (wanted.empty() || !std::isalnum(static_cast<uint8_t>(wanted[0]))) wanted.insert(0, "n");
  // TensorFlow's Python renames a node that differs from another only in case.
  const auto key = [](std::string text) {
    for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
    return text;
  };
  std::string name = wanted;
  while (!claims_.try_emplace(key(name)).second) name = fmt::format("{}_{}", wanted, ++claims_[key(wanted)]);
  return name;
}

Wire Translator::add(OpSpelling op, const Wires& inputs, Attributes attributes) {
  NodeDef node{claim_name(scope_ + std::string(op.name)), std::string(op.name), {}, std::move(attributes)};
  for (const Wire& input : inputs) node.inputs.push_back(input.tensor);
  for (size_t i = 0; const std::string& key : split(op.type_attributes, ' ')) {
    if (const DType dtype = inputs.at(i++).dtype; key != "-") node.attributes[key] = type_attribute(dtype);
  }
  nodes_.push_back(std::move(node));
  return {output(op.output, 0), inputs.empty() ? DType::F32 : inputs[0].dtype};
}

std::string Translator::output(std::string_view name, int position, int position_in_name) const {
  const std::string& node = nodes_.back().name;
  return &nodes_ == &graph_.nodes ? fmt::format("{}:{}", node, position)
                                  : fmt::format("{}:{}:{}", node, name, position_in_name);
}

Wire Translator::constant(const Tensor& value) {
  const Attributes attributes = tf::constant("", stored_type(value.dtype()), value).attributes;
  return {add({"Const", ""}, {}, attributes).tensor, value.dtype()};
}

Wire Translator::scalar(DType dtype, double value) { return constant(convert(Tensor::scalar(value), dtype)); }

Wire Translator::cast(const Wire& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return {add({"Cast", "SrcT", "y"}, {x}, {{"DstT", type_attribute(dtype)}}).tensor, dtype};
}

NodeDef Translator::result(const std::string& name, const Wire& value) const {
  NodeDef node{name, "Identity", {value.tensor}, {{"T", type_attribute(value.dtype)}}};
  for (const std::string& check : checks_) node.inputs.push_back("^" + check);
  return node;
}

Wires Translator::translate(const ir::Graph& graph, Wires arguments) {
  Wires wires = std::move(arguments);
  wires.resize(graph.value_count);
  const auto wires_of = [&](const ir::Values& values) {
    Wires found;
    for (const ir::Value value : values) found.push_back(wires[value.id()]);
    return found;
  };
  for (const auto& node : std::span(graph.nodes).subspan(graph.params.size())) {
    scope_ = node->origin ? node->origin->name + "/" : "";
    const Wires results = translate(*node, wires_of(node->inputs));
    if (results.size() < node->types.size()) refuse(*node);
    for (size_t i = 0; i < node->types.size(); ++i)
      wires[node->first_value_id + i] = {results[i].tensor, wire_dtype(node->types[i])};
  }
  return wires_of(graph.results);
}

Wires Translator::translate(const ir::Node& node, const Wires& in) {
  using ir::Family;
  if (node.kind() == ir::Kind::If) return branch(node, in);
  if (node.kind() == ir::Kind::While) return loop(node, in);
  if (is_composite(node, ir::CompositeFn::Softmax)) return {add({"Softmax", "T", "softmax"}, in)};
  if (is_composite(node, ir::CompositeFn::LogSoftmax)) return {add({"LogSoftmax", "T", "logsoftmax"}, in)};
  if (is_composite(node, ir::CompositeFn::StopGradient)) return {add({"StopGradient"}, in)};
  if (custom_gradient_of(node)) return in;
  if (node.kind() == ir::Kind::Check) {
    check(node, in);
    return {};
  }
  switch (node.family()) {
    case Family::Source: return {constant(node.op.get<ir::Const>().value)};
    case Family::Pointwise: return translate_pointwise(*this, node, in);
    case Family::Movement: return translate_movement(*this, node, in);
    case Family::Indexing: return translate_indexing(*this, node, in);
    case Family::Reduction: return translate_reduction(*this, node, in);
    case Family::Product:
    case Family::Window: return translate_layer(*this, node, in);
    case Family::List: return translate_list(*this, node, in);
    case Family::Region: return translate(*node.regions[0], in);
    default: refuse(node);
  }
}

void Translator::check(const ir::Node& node, const Wires& in) {
  const Wire flat = add({"Reshape", "T Tshape"}, {in[0], integers({-1})});
  const Wire holds = add({"All", "- Tidx"}, {flat, integers({0})});
  const Wire message = constant(Tensor::scalar(node.op.get<ir::Check>().message));
  Attributes attributes;
  set_types(attributes, "T", {message});
  add({"Assert", ""}, {holds, message}, attributes);
  checks_.push_back(nodes_.back().name);
}

Attribute Translator::function(const Wires& parameters,
                               FunctionRef<Wires(Translator&, const Wires&)> define) {
  const std::string name = fmt::format("region_{}", graph_.functions.size());
  FunctionDef& function = graph_.functions[name] = {name};
  Translator body(graph_, function.nodes);
  Wires arguments;
  for (const Wire& parameter : parameters) {
    arguments.push_back({body.claim_name("argument"), parameter.dtype});
    function.inputs.push_back({arguments.back().tensor, type_of_wire(parameter.dtype)});
  }
  for (const Wire& value : define(body, arguments)) {
    const std::string output = body.claim_name("result");
    function.outputs.push_back({output, type_of_wire(value.dtype)});
    // TensorFlow knows a loop's invariants by their being returned as they are.
    const bool is_argument = std::ranges::count(arguments, value.tensor, &Wire::tensor) > 0;
    if (!is_argument) function.nodes.push_back(body.result(body.claim_name("Identity"), value));
    function.returns[output] = is_argument ? value.tensor : body.output("output", 0);
  }
  function.control_returns = body.checks_;
  return {.functions = {{name}}};
}

Wires Translator::call(std::string_view op, const Wires& inputs, Attributes attributes,
                       const std::vector<ir::Type>& results) {
  Attribute& shapes = attributes["output_shapes"];
  for (const ir::Type& type : results) shapes.shapes.emplace_back(type.is_list() ? Shape() : type.shape);
  mark_as_list(attributes, "output_shapes");
  add({op, ""}, inputs, std::move(attributes));
  if (results.empty()) checks_.push_back(nodes_.back().name);
  Wires outputs;
  for (int i = 0; i < results.size(); ++i)
    outputs.push_back({output("output", i, i), wire_dtype(results[i])});
  return outputs;
}

Wires Translator::branch(const ir::Node& node, const Wires& in) {
  const Wires captures(in.begin() + 1, in.end());
  Wires results;
  Attributes attributes{{"Tcond", type_attribute(DType::Bool)}};
  for (const int region : {0, 1}) {
    attributes[region == 0 ? "then_branch" : "else_branch"] =
        function(captures, [&](Translator& body, const Wires& arguments) {
          return results = body.translate(*node.regions[region], captured(node, region, arguments, 1));
        });
  }
  set_types(attributes, "Tin", captures);
  set_types(attributes, "Tout", results);
  return call("If", in, attributes, node.types);
}

// TensorFlow differentiates only a loop whose first two values are a counter and a limit.
Wires Translator::loop(const ir::Node& node, Wires in) {
  constexpr int kAdded = 2;
  const auto changing = std::ssize(node.types);
  const auto run = [&](int region, Translator& body, const Wires& arguments) {
    const Wires own(arguments.begin() + kAdded, arguments.end());
    return body.translate(*node.regions[region],
                          joined({own.begin(), own.begin() + changing}, captured(node, region, own, 0)));
  };
  in = joined({scalar(DType::I32, 0), scalar(DType::I32, -1)}, in);
  Attributes attributes{{"parallel_iterations", integer_attribute(1)}};
  set_types(attributes, "T", in);
  attributes["cond"] = function(in, [&](Translator& body, const Wires& now) { return run(0, body, now); });
  attributes["body"] = function(in, [&](Translator& body, Wires now) {
    std::ranges::copy(run(1, body, now), now.begin() + kAdded);
    now[0] = body.add({"AddV2", "T", "z"}, {now[0], body.scalar(DType::I32, 1)});
    return now;
  });

  std::vector<ir::Type> types(kAdded, {DType::I32});
  types.insert(types.end(), node.types.begin(), node.types.end());
  for (const ir::Value capture : std::span(node.inputs).subspan(changing)) types.push_back(capture.type());
  const Wires last = call("While", in, attributes, types);
  return {last.begin() + kAdded, last.begin() + kAdded + changing};
}

}  // namespace thaw::tf::from_core
