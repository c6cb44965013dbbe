#include "export/onnx/emitter.h"

#include <numeric>
#include <utility>

#include "base/convert.h"
#include "ir/build.h"
#include "reference/interpreter.h"

namespace thaw::onnx {
namespace {

// Constants up to this size are told apart by their elements, and larger ones by their storage.
constexpr size_t kSmallBytes = 256;

template <class T>
void append_bytes(std::string& key, const T* items, size_t count) {
  if (count > 0) key.append(reinterpret_cast<const char*>(items), count * sizeof(T));
  key += '|';
}

DType result_dtype(std::string_view op, const Ports& inputs) {
  for (const char* name : {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"}) {
    if (op == name) return DType::Bool;
  }
  for (const char* name : {"Shape", "Size", "ArgMax", "ArgMin", "NonZero", "SequenceLength"}) {
    if (op == name) return DType::I64;
  }
  return inputs[op == "Where" ? 1 : 0].dtype;
}

}  // namespace

Order natural_order(int rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order channels_first(int rank) {
  Order order = natural_order(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

Order inverse(const Order& order) {
  Order places(order.size());
  for (int place = 0; place < order.size(); ++place) places[order[place]] = place;
  return places;
}

Tensor evaluate(FunctionRef<ir::Value()> build) {
  const ir::GraphPtr graph =
      ir::trace({}, reference::folding(), [&](const ir::Values&) { return ir::Values{build()}; });
  return reference::run(*graph, {})[0];
}

Emitter::Emitter(int opset) : scopes_(1) {
  model_->opset = opset;
  verdict = integer(0);
}

Port Emitter::new_port(DType dtype, bool is_sequence) {
  model_->origins.push_back(origin_);
  makers_.push_back(nullptr);
  return {static_cast<int>(makers_.size()) - 1, dtype, is_sequence};
}

Port Emitter::operator()(std::string_view op, const Ports& inputs, const Attributes& attributes) {
  return add(op, inputs, attributes, {{.dtype = result_dtype(op, inputs)}})[0];
}

Ports Emitter::add(std::string_view op, const Ports& inputs, const Attributes& attributes,
                   const Ports& like) {
  std::string key(op);
  for (const Port input : inputs) append_bytes(key, &input.id, 1);
  bool is_shared = !op.starts_with("Random") && op != "Identity";
  for (const Attribute& attribute : attributes) {
    key += attribute.encoded;
    is_shared &= !attribute.graph;
  }
  for (const Scope& scope : scopes_) {
    if (const auto made = scope.made.find(key); made != scope.made.end()) return made->second;
  }
  Scope& scope = scopes_.back();
  Ports outputs;
  for (const Port port : like) {
    outputs.push_back(new_port(port.dtype, port.is_sequence));
    makers_.back() = scope.graph.get();
  }
  scope.graph->nodes.push_back({std::string(op), inputs, outputs, attributes});
  if (is_shared) scope.made.emplace(std::move(key), outputs);
  return outputs;
}

Port Emitter::constant(const Tensor& value, const Order& order) {
  const bool is_reordered = !std::ranges::is_sorted(order);
  std::string key(name_of(value.dtype()));
  append_bytes(key, value.shape().data(), value.rank());
  append_bytes(key, order.data(), is_reordered ? order.size() : 0);
  const std::byte* storage = value.bytes();
  if (is_plain(value.dtype()) && value.byte_size() <= kSmallBytes) {
    append_bytes(key, storage, value.byte_size());
  } else {
    append_bytes(key, &storage, 1);
  }
  Initializer& known = constants_[key];
  if (known.port) return known.port;
  known = {new_port(value.dtype()), value};  // Holding the tensor keeps its address from being used again.
  model_->initializers.push_back(
      {known.port,
       is_reordered ? evaluate([&] { return ir::transpose(ir::constant(value), order); }) : value});
  return known.port;
}

Port Emitter::scalar(DType dtype, double value) {
  return constant(dtype == DType::String ? Tensor(dtype, {}) : convert(Tensor::scalar(value), dtype));
}

Port Emitter::cast(Port x, DType dtype) {
  return x.dtype == dtype ? x : add("Cast", {x}, {{"to", type_code(dtype)}}, {{.dtype = dtype}})[0];
}

Port Emitter::copy(Port x) {
  if (!x.is_sequence || opset() >= 14) return add("Identity", {x}, {}, {x})[0];
  // Before that, Identity takes no sequence.
  const Port longer = add("SequenceInsert", {x, scalar(x.dtype, 0)}, {}, {x})[0];
  const Port same = new_port(x.dtype, true);
  scopes_.back().graph->nodes.push_back({"SequenceErase", {longer}, {same}});
  return same;
}

// Each output must come from a node of the graph itself, and be listed once.
void Emitter::add_output(Declaration output) {
  Graph& graph = *scopes_.back().graph;
  if (makers_[output.port.id] != &graph) output.port = copy(output.port);
  makers_[output.port.id] = nullptr;
  graph.outputs.push_back(std::move(output));
}

std::shared_ptr<Graph> Emitter::subgraph(std::vector<Declaration> inputs, Body body) {
  std::shared_ptr<Graph> graph = scopes_.emplace_back().graph;
  graph->inputs = std::move(inputs);
  const std::string origin = origin_;
  const Ports results = body();
  origin_ = origin;
  for (const Port result : results) add_output({result});
  scopes_.pop_back();
  return graph;
}

Ports Emitter::branch(Port condition, Body then_body, Body else_body) {
  const std::shared_ptr<Graph> first = subgraph({}, then_body);
  return branch(condition, first, subgraph({}, else_body));
}

Ports Emitter::branch(Port condition, const std::shared_ptr<Graph>& first,
                      const std::shared_ptr<Graph>& second) {
  Ports like;
  for (const Declaration& output : first->outputs) like.push_back(output.port);
  return add("If", {condition}, {{"then_branch", first}, {"else_branch", second}}, like);
}

// ONNX has no assertion, but it is an error to gather from beyond the end.
void Emitter::expect(Port condition, int rank, std::string_view message) {
  Emitter& emit = *this;
  const Port faults = emit("Where", {condition, verdict, integer(1)});
  const Ports operands = {integers({0}), rank == 0 ? faults : emit("ReduceSum", {faults}, {{"keepdims", 0}})};
  const std::string origin = std::exchange(origin_, origin_ + ": " + std::string(message));
  verdict = emit("Gather", operands);
  origin_ = origin;
}

std::shared_ptr<Model> Emitter::finish(std::vector<Declaration> inputs, std::vector<Declaration> outputs) {
  Graph& graph = *scopes_[0].graph;
  graph.inputs = std::move(inputs);
  bool needs_verdict = makers_[verdict.id] != nullptr;
  for (Declaration& output : outputs) {
    const auto namesake = std::ranges::find(graph.inputs, output.name, &Declaration::name);
    if (namesake == graph.inputs.end()) {
      // Nothing may drop the expectations as dead nodes.
      if (std::exchange(needs_verdict, false)) {
        Emitter& emit = *this;
        output.port = emit("Reshape", {output.port, emit("Add", {emit("Shape", {output.port}), verdict})});
      }
      add_output(std::move(output));
    } else {
      graph.outputs.push_back(*namesake);
    }
  }
  model_->graph = std::move(graph);
  return model_;
}

}  // namespace thaw::onnx
