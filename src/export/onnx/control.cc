// Branches, loops, lists and effects, and the ONNX operators that rewriting has named.

#include "base/convert.h"
#include "base/error.h"
#include "export/onnx/translator.h"
#include "export/rewrite/rewrites.h"
#include "ir/state.h"

namespace thaw::onnx {
namespace {

using ir::Kind;

// Adds the region's nodes to the current graph.
Ports run_region(Translator& outer, const ir::Node& node, int region, std::span<const Port> arguments) {
  const ir::Graph& graph = *node.regions[region];
  Translator translator(outer, node, region);
  translator.unpack(std::span(graph.params).first(graph.params.size() - graph.capture_count), arguments);
  translator.translate();
  return translator.pack(graph.results);
}

// The verdict is a region's last result. It is dropped again if nothing there has an expectation.
Ports take_verdict(Emitter& emit, Ports results, bool has_verdict, Port before) {
  emit.verdict = has_verdict ? results.back() : before;
  if (has_verdict) results.pop_back();
  return results;
}

Ports branch(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const Port condition = translator.get(node.inputs[0]), before = emit.verdict;
  // Still zero, but no constant: a runtime that folded a certain failure would not even load the model.
  const Port start = emit("Mul", {before, emit.cast(condition, DType::I64)});
  bool has_verdict = false;
  const auto side = [&](int region) {
    return emit.subgraph({}, [&] {
      emit.verdict = start;
      Ports results = run_region(translator, node, region, {});
      has_verdict |= emit.verdict.id != start.id;
      results.push_back(emit.verdict);
      return results;
    });
  };
  const std::shared_ptr<Graph> sides[] = {side(0), side(1)};
  for (const std::shared_ptr<Graph>& graph : sides) {
    if (!has_verdict) graph->outputs.pop_back();
  }
  return take_verdict(emit, emit.branch(condition, sides[0], sides[1]), has_verdict, before);
}

// ONNX's loop tests at the end of its body, so the condition appears there and once before.
Ports loop(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const Ports initial = translator.pack(node.operands());
  Ports inputs = {{}, run_region(translator, node, 0, initial)[0]};
  inputs.insert(inputs.end(), initial.begin(), initial.end());

  std::vector<Declaration> params = translator.declare(results_of(node));
  Ports current;
  for (const Declaration& param : params) current.push_back(param.port);
  params.insert(params.begin(),
                {{emit.new_port(DType::I64), Shape()}, {emit.new_port(DType::Bool), Shape()}});
  const Port before = emit.verdict, start = emit.verdict = emit.new_port(DType::I64);
  const std::shared_ptr<Graph> body = emit.subgraph(params, [&] {
    Ports next = run_region(translator, node, 1, current);
    next.insert(next.begin(), run_region(translator, node, 0, next)[0]);
    if (emit.verdict.id != start.id) next.push_back(emit.verdict);
    return next;
  });
  const bool has_verdict = emit.verdict.id != start.id;
  if (has_verdict) {
    inputs.push_back(before);
    body->inputs.push_back({start, Shape()});
    current.push_back(start);
  }
  return take_verdict(emit, emit.add("Loop", inputs, {{"body", body}}, current), has_verdict, before);
}

// Most checks of sizes compare the batch with itself.
bool always_holds(const Translator& translator, Value condition) {
  const ir::Node& node = *condition.node;
  const auto* op = node.op.get_if<ir::Compare>();
  if (!op || op->fn != ir::CompareFn::Equal) return false;
  const Sizes& elements = translator.elements(node.inputs[0]);
  return !elements.empty() && elements == translator.elements(node.inputs[1]);
}

Port append(Emitter& emit, Port items, Port item) {
  return emit.add("SequenceInsert", {items, emit.cast(item, items.dtype)}, {}, {items})[0];
}

// Cut, or extended by positions that are not set. `length` has one element.
Port resized(Emitter& emit, Port places, Port length) {
  const Port longer = emit.join({places, emit("Expand", {emit.integer(-1), length})});
  return emit("Slice", {longer, emit.integers({0}), length});
}

// Each size comes from the first that knows it: the item's type, the node's operand, an item that is set.
Port unset_item(Translator& translator, const ir::Node& node, const Shape& declared, size_t operand) {
  Emitter& emit = translator.emit;
  const Port items = translator.list(node.inputs[0]).items;
  Port shape = emit.integers(declared);
  const auto complete = [&](Port other) {
    shape = emit("Where", {emit("Less", {shape, emit.integer(0)}), other, shape});
  };
  if (!is_static(declared)) {
    if (operand < node.inputs.size()) complete(translator.get(node.inputs[operand]));
    const Port with_spare =
        append(emit, items, emit.constant(Tensor::zeros(items.dtype, Shape(declared.size()))));
    complete(emit("Shape", {emit("SequenceAt", {with_spare, emit.integer(0)})}));
  }
  return emit("Expand", {emit.scalar(items.dtype, 0), shape});
}

List set_item(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  auto [items, places] = translator.list(node.inputs[0]);
  const Port position = translator.pick(node.inputs[1], {0});
  if (node.op.get<ir::ListSet>().grow)
    places = resized(emit, places,
                     emit("Max", {emit("Shape", {places}), emit("Add", {position, emit.integer(1)})}));
  places = emit("ScatterElements", {places, position, emit.to_vector(emit("SequenceLength", {items}))});
  return {append(emit, items, translator.get(node.inputs[2])), places};
}

Port get_item(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const List list = translator.list(node.inputs[0]);
  const Port place = emit("Gather", {list.places, translator.get(node.inputs[1])});
  return emit.branch(
      emit("Less", {place, emit.integer(0)}),
      [&] { return Ports{unset_item(translator, node, node.types[0].shape, 2)}; },
      [&] { return Ports{emit("SequenceAt", {list.items, place})}; })[0];
}

// The zeros go last, which is where a place of -1 points.
Port stack_items(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const List list = translator.list(node.inputs[0]);
  const Shape& shape = node.types[0].shape;
  const Port items =
      append(emit, list.items, unset_item(translator, node, {shape.begin() + 1, shape.end()}, 1));
  const Port rows = emit("ConcatFromSequence", {items}, {{"axis", 0}, {"new_axis", 1}});
  // Not Gather, which in ONNX Runtime loses strings.
  return emit("GatherND", {rows, emit("Unsqueeze", {list.places, emit.integers({1})})});
}

void list_op(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const Value x = node.inputs[0], y = node.result();
  const Port sequence = {.dtype = item_dtype(y.dtype()), .is_sequence = true};
  switch (node.kind()) {
    case Kind::ListNew: {
      const Port items = emit.add("SequenceEmpty", {}, {{"dtype", type_code(sequence.dtype)}}, {sequence})[0];
      return translator.set(y, List{items, emit("Expand", {emit.integer(-1), translator.pick(x, {0})})});
    }
    case Kind::ListFrom: {
      const Port rows = emit.cast(translator.get(x), sequence.dtype);
      const Port items = emit.add("SplitToSequence", {rows}, {{"axis", 0}, {"keepdims", 0}}, {sequence})[0];
      return translator.set(
          y, List{items, emit("Range", {emit.integer(0), emit("SequenceLength", {items}), emit.integer(1)})});
    }
    case Kind::ListLength: return translator.set(y, emit("Size", {translator.list(x).places}));
    case Kind::ListResize:
      return translator.set(y, List{translator.list(x).items, resized(emit, translator.list(x).places,
                                                                      translator.pick(node.inputs[1], {0}))});
    case Kind::ListSet: return translator.set(y, set_item(translator, node));
    case Kind::ListGet: return translator.set(y, emit.cast(get_item(translator, node), y.dtype()));
    default: return translator.set(y, emit.cast(stack_items(translator, node), y.dtype()));
  }
}

// Rewriting has left only uniform and normal floats.
Port random(Translator& translator, const ir::Node& node) {
  Emitter& emit = translator.emit;
  const auto& op = node.op.get<ir::Random>();
  const Port like = emit("Expand", {emit.scalar(op.dtype, 0), translator.get(node.inputs[0])});
  return emit(op.distribution == ir::Random::Distribution::Uniform ? "RandomUniformLike" : "RandomNormalLike",
              {like});
}

Ports named_operator(Translator& translator, const ir::Node& node) {
  const auto& host = node.op.get<ir::Host>();
  const auto* op = host.run.target<Operator>();
  if (!op) {
    unsupported("{}", host.effect == ir::Host::Effect::Writes ? "it changes state, and an ONNX model has none"
                                                              : "ONNX has no operator that does the same");
  }
  if (op->name == "Cast") return {translator.emit.cast(translator.get(node.inputs[0]), node.types[0].dtype)};
  Attributes attributes;
  for (const auto& [name, value] : op->attributes) {
    if (value.dtype() == DType::String) {
      attributes.push_back(value.rank() == 0 ? Attribute(name, value.item<std::string>().c_str())
                                             : Attribute(name, value.values<std::string>()));
    } else {
      attributes.push_back(value.rank() == 0 ? Attribute(name, to_integers(value)[0])
                                             : Attribute(name, to_integers(value)));
    }
  }
  constexpr int kDftOpset = 17, kRegexOpset = 20;
  if (op->name == "DFT") translator.require_opset(kDftOpset);
  if (op->name == "RegexFullMatch") translator.require_opset(kRegexOpset);
  Ports inputs = translator.pack(node.inputs), like;
  constexpr int kSequenceLengths = 4;  // Left out: all sequences are whole.
  if (op->name == "LSTM" || op->name == "GRU") inputs.insert(inputs.begin() + kSequenceLengths, Port());
  for (const ir::Type& type : node.types) like.push_back({.dtype = type.dtype});
  return translator.emit.add(op->name, inputs, attributes, like);
}

}  // namespace

DType item_dtype(DType dtype) {
  if (dtype == DType::U32 || dtype == DType::U64) return DType::I64;
  return size_of(dtype) >= 4 ? dtype : is_float(dtype) ? DType::F32 : DType::I32;
}

void translate_control(Translator& translator, const ir::Node& node) {
  switch (node.kind()) {
    case Kind::If:
    case Kind::While:
      return translator.unpack(results_of(node),
                               node.kind() == Kind::If ? branch(translator, node) : loop(translator, node));
    case Kind::Check: {
      const Value condition = node.inputs[0];
      if (always_holds(translator, condition)) return;
      return translator.emit.expect(translator.get(condition, translator.order_of(condition)),
                                    condition.rank(), node.op.get<ir::Check>().message);
    }
    case Kind::Random: return translator.set(node.result(), random(translator, node));
    case Kind::Host: return translator.unpack(results_of(node), named_operator(translator, node));
    case Kind::ReadVar:
      unsupported(
          "the model changes this variable between calls, and an ONNX model has no state without "
          "--expose-state");
    default: return list_op(translator, node);
  }
}

}  // namespace thaw::onnx
