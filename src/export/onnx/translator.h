#pragma once

// The translation of one core graph, and the rules that it applies.
//
// ONNX's image ops are channels-first. So a value is held with its axes in whatever order it was made in,
// rules work in that order where they can, and a Transpose is added only for a reader that needs another.

#include "export/onnx/emitter.h"
#include "export/onnx/sizes.h"

namespace thaw::onnx {

using ir::Value;

// What all the frames of one export share.
struct Translation {
  Emitter emit;
  Symbols symbols;
  std::vector<Refusal> refusals;
};

// A list: every item that was ever set, and for each position the place of its item among those, or -1.
struct List {
  Port items;
  Port places;
};

class Translator {
 public:
  Translator(Translation& translation, const ir::Graph& graph);

  // A region of a node in `outer`, with its captures bound.
  Translator(Translator& outer, const ir::Node& node, int region);

  // Once the parameters are bound.
  void translate();

  // The value with its axes in the given order. If that is longer, leading axes of size 1 are added first.
  Port get(Value value, const Order& order);
  Port get(Value value) { return get(value, natural_order(value.rank())); }
  Order order_of(Value value) const;
  void set(Value value, Port port, Order order = {});

  List list(Value value) const { return {held_[value.id()].port, held_[value.id()].places}; }
  void set(Value value, List list) { held_[value.id()] = {list.items, {}, list.places}; }

  // For branches and loops: a tensor takes one port, and a list two.
  Ports pack(std::span<const Value> values);
  void unpack(std::span<const Value> values, std::span<const Port> ports);
  std::vector<Declaration> declare(std::span<const Value> values);

  const Sizes& dims(Value value) const { return extents_[value.id()].dims; }
  const Sizes& elements(Value value) const { return extents_[value.id()].elements; }

  // x, of the sizes `from`, with only axes of size 1 added or dropped. No port if they differ in more.
  Port change_unit_axes(Port x, Sizes from, const Sizes& to);

  // Some elements of an int64 tensor, by their row-major positions.
  Port pick(Value value, const Shape& positions);

  // But for those of its shape.
  std::span<const ir::Node* const> readers(Value value) const { return readers_[value.id()]; }

  // Null if the value has other readers than one node and those of its shape.
  const ir::Node* sole_reader(Value value) const;

  // Refuses the node that is being translated, unless the model's opset is at least this.
  void require_opset(int opset);

  Emitter& emit;

 private:
  struct Held {
    Port port;
    Order order;
    Port places;
  };

  void translate(const ir::Node& node);
  void refuse(const ir::Node& node, std::string reason, int opset = 0);

  Translation& translation_;
  const ir::Graph& graph_;
  const ir::Node* current_ = nullptr;
  std::vector<Held> held_;  // By value id, as are the next.
  std::vector<Extents> extents_;
  std::vector<int> reader_counts_;
  std::vector<std::vector<const ir::Node*>> readers_;
  // By the id of a port that change_unit_axes() gave: what it began with. A run of changes is then one.
  std::unordered_map<int, std::pair<Port, Sizes>> unchanged_;
};

// The rules. Each sets the node's results, or throws Error::Kind::Unsupported with the reason.
void translate_pointwise(Translator& translator, const ir::Node& node);  // Unary to Bitcast.
void translate_movement(Translator& translator,
                        const ir::Node& node);                       // Iota, ShapeOf, and Reshape to Unique.
void translate_layer(Translator& translator, const ir::Node& node);  // MatMul to Resample, and Composite.
void translate_control(Translator& translator, const ir::Node& node);  // If, While, effects, lists and Host.

// Quantize and Dequantize. Returns false for any other node.
bool translate_quantization(Translator& translator, const ir::Node& node);

// Runtimes look for stored integers, DequantizeLinear and then their reader, with nothing between. So such
// weights are stored in the order that is asked for. No port for any other value.
Port dequantized_weights(Translator& translator, Value value, const Order& order);

// Emits a product with a constant for each channel, and the sum that follows it, as one op if that pays.
bool translate_normalization(Translator& translator, const ir::Node& node);

// The dtype of the sequence that holds a list's items.
DType item_dtype(DType dtype);

}  // namespace thaw::onnx
