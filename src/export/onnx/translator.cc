#include "export/onnx/translator.h"

#include "base/error.h"
#include "export/rewrite/rewrites.h"
#include "ir/build.h"

namespace thaw::onnx {
namespace {

using ir::Kind;

constexpr char kNoComplexNumbers[] = "ONNX runtimes have no complex numbers, and these cannot be taken apart";

// The axes that are not of size 1, in the order in which they lie.
Order long_axes(Order order, const Sizes& dims) {
  std::erase_if(order, [&](int axis) { return dims[axis] == Size{1}; });
  return order;
}

Order order_for(const Terminal& terminal, Value value) {
  if (!terminal.as_nchw) return natural_order(value.rank());
  if (value.rank() != 4) {
    fail("{} is {}, so it has no NCHW form\nonly a tensor of rank 4 has one", quote(terminal.name),
         to_string(value.type()));
  }
  return channels_first(4);
}

Declaration declare_terminal(const Translator& translator, const Terminal& terminal, Value value, Port port) {
  Shape shape;
  for (const Size size : permuted(translator.dims(value), order_for(terminal, value)))
    shape.push_back(size.is_known() ? size.value : kUnknown - size.symbol);
  return {port, shape, terminal.name};
}

Export translate_graph(const ir::Graph& graph, const Options& options, int opset) {
  Translation translation{Emitter(opset)};
  Translator translator(translation, graph);
  std::vector<Declaration> inputs, outputs;
  for (size_t i = 0; i < graph.params.size(); ++i) {
    const Value param = graph.params[i];
    inputs.push_back(
        declare_terminal(translator, options.inputs[i], param, translator.emit.new_port(param.dtype())));
    translator.set(param, inputs.back().port, order_for(options.inputs[i], param));
  }
  translator.translate();
  for (size_t i = 0; i < graph.results.size(); ++i) {
    const Value result = graph.results[i];
    const Terminal& terminal = options.outputs[i];
    outputs.push_back(
        declare_terminal(translator, terminal, result, translator.get(result, order_for(terminal, result))));
  }
  for (const auto* terminals : {&inputs, &outputs}) {
    for (const Declaration& terminal : *terminals) {
      if (is_complex(terminal.port.dtype) && translation.refusals.empty())
        translation.refusals.push_back({{terminal.name, "a tensor"}, kNoComplexNumbers});
    }
  }
  if (!translation.refusals.empty()) return {.refusals = std::move(translation.refusals), .opset = opset};
  const std::shared_ptr<Model> model = translator.emit.finish(std::move(inputs), std::move(outputs));
  return {.model = model, .opset = opset, .node_count = prune(*model)};
}

}  // namespace

Translator::Translator(Translation& translation, const ir::Graph& graph)
    : emit(translation.emit),
      translation_(translation),
      graph_(graph),
      held_(graph.value_count),
      extents_(graph.value_count),
      reader_counts_(ir::count_uses(graph)),
      readers_(graph.value_count) {
  for (const Value param : graph.params) extents_[param.id()] = translation.symbols.fresh(param);
  for (const auto& node : graph.nodes) {
    for (const Value input : node->inputs) {
      if (node->kind() == Kind::ShapeOf) {
        --reader_counts_[input.id()];
      } else {
        readers_[input.id()].push_back(node.get());
      }
    }
  }
}

Translator::Translator(Translator& outer, const ir::Node& node, int region)
    : Translator(outer.translation_, *node.regions[region]) {
  auto param = graph_.params.end() - graph_.capture_count;
  for (const Value capture : node.captures(region)) {
    held_[param->id()] = outer.held_[capture.id()];
    extents_[param++->id()] = outer.extents_[capture.id()];
  }
}

void Translator::translate() {
  for (const auto& node : std::span(graph_.nodes).subspan(graph_.params.size())) {
    for (int i = 0; i < node->types.size(); ++i)
      extents_[node->first_value_id + i] = translation_.symbols.derive(node->result(i), extents_);
    // An earlier rule may have taken this node in.
    if (node->kind() == Kind::Const || (!node->types.empty() && held_[node->first_value_id].port)) continue;
    if (node->origin) emit.set_origin(node->origin->name);
    current_ = node.get();
    try {
      translate(*node);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::Unsupported) throw;
      // The rest is still translated, so that all refusals are found at once.
      refuse(*node, error.what());
      for (int i = 0; i < node->types.size(); ++i) {
        const Port stand_in = emit.new_port(node->types[i].dtype);
        held_[node->first_value_id + i] = {stand_in, {}, stand_in};
      }
    }
  }
}

void Translator::translate(const ir::Node& node) {
  if (std::ranges::any_of(node.types, is_complex, &ir::Type::dtype) ||
      std::ranges::any_of(node.inputs, is_complex, &Value::dtype)) {
    unsupported(kNoComplexNumbers);
  }
  const Kind kind = node.kind();
  if (is_pointwise(kind) || kind == Kind::Bitcast) return translate_pointwise(*this, node);
  if (translate_quantization(*this, node)) return;
  if (is_heavy(kind) || kind == Kind::Composite) return translate_layer(*this, node);
  if (is_primitive(kind)) return translate_movement(*this, node);
  translate_control(*this, node);
}

void Translator::refuse(const ir::Node& node, std::string reason, int opset) {
  const ir::Origin origin = node.origin ? *node.origin : ir::Origin{"", std::string(name_of(node.kind()))};
  translation_.refusals.push_back({origin, std::move(reason), opset});
}

void Translator::require_opset(int opset) {
  if (emit.opset() < opset) refuse(*current_, fmt::format("it needs --opset {} or later", opset), opset);
}

Order Translator::order_of(Value value) const {
  const Order& order = held_[value.id()].order;
  return order.empty() ? natural_order(value.rank()) : order;
}

void Translator::set(Value value, Port port, Order order) { held_[value.id()] = {port, std::move(order)}; }

Port Translator::get(Value value, const Order& order) {
  const int added = static_cast<int>(order.size()) - value.rank();
  // Broadcasting does the rest.
  if (added > 0 && (std::ranges::is_sorted(order) || element_count(value.shape()) == 1)) return get(value);
  if (const Tensor* tensor = value.constant()) {
    Shape shape = tensor->shape();
    shape.insert(shape.begin(), added, 1);
    return emit.constant(tensor->reshaped(shape), order);
  }
  if (const Port weights = dequantized_weights(*this, value, order)) return weights;
  Port port = held_[value.id()].port;
  Order held = natural_order(added);
  for (const int axis : order_of(value)) held.push_back(axis + added);
  if (held == order && added == 0) return port;

  Sizes sizes = dims(value);
  sizes.insert(sizes.begin(), added, Size{1});
  if (long_axes(held, sizes) == long_axes(order, sizes))
    return change_unit_axes(port, permuted(dims(value), order_of(value)), permuted(sizes, order));
  if (added > 0) port = emit("Unsqueeze", {port, emit.integers({held.begin(), held.begin() + added})});
  const Order permutation = permuted(inverse(held), order);
  return emit("Transpose", {port}, {{"perm", Shape(permutation.begin(), permutation.end())}});
}

Ports Translator::pack(std::span<const Value> values) {
  Ports ports;
  for (const Value value : values) {
    if (value.type().is_list()) ports.push_back(list(value).items);
    ports.push_back(value.type().is_list() ? list(value).places : get(value));
  }
  return ports;
}

void Translator::unpack(std::span<const Value> values, std::span<const Port> ports) {
  auto port = ports.begin();
  for (const Value value : values) {
    Held& held = held_[value.id()] = {*port++};
    if (value.type().is_list()) held.places = *port++;
  }
}

std::vector<Declaration> Translator::declare(std::span<const Value> values) {
  std::vector<Declaration> declarations;
  for (const Value value : values) {
    if (value.type().is_list()) {
      declarations.push_back({emit.new_port(item_dtype(value.dtype()), true)});
      declarations.push_back({emit.new_port(DType::I64), Shape{kUnknown}});
    } else {
      declarations.push_back({emit.new_port(value.dtype()), value.shape()});
    }
  }
  return declarations;
}

Port Translator::pick(Value value, const Shape& positions) {
  const std::vector<std::optional<int64_t>> known = ir::known_elements(value);
  Shape picked;
  for (const int64_t position : positions) {
    if (known[position]) picked.push_back(known[position].value_or(0));
  }
  if (picked.size() == positions.size()) return emit.integers(picked);
  const Port flat = value.rank() == 1 ? get(value) : emit("Reshape", {get(value), emit.integers({-1})});
  const bool is_whole = positions.size() == known.size() && std::ranges::is_sorted(positions);
  return is_whole ? flat : emit.pick(flat, positions);
}

const ir::Node* Translator::sole_reader(Value value) const {
  return reader_counts_[value.id()] == 1 && !readers(value).empty() ? readers(value)[0] : nullptr;
}

Export export_graph(const ir::Graph& graph, const Options& options) {
  std::vector<std::string> notes;
  const ir::GraphPtr rewritten = rewrite(graph, options.opset != 0 ? options.opset : kNewestOpset, notes);
  Export result = translate_graph(*rewritten, options, options.opset != 0 ? options.opset : kDefaultOpset);
  int needed = result.opset;
  for (const Refusal& refusal : result.refusals) needed = std::max(needed, refusal.opset);
  if (options.opset == 0 && needed > result.opset) result = translate_graph(*rewritten, options, needed);
  result.notes = std::move(notes);
  return result;
}

}  // namespace thaw::onnx
