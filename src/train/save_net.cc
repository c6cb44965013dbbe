#include "train/save_net.h"

#include "base/error.h"
#include "frontends/tensorflow/interface.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "frontends/tensorflow/write/saved_model.h"

namespace thaw::train {
namespace {

// A net in TensorFlow's ops. Methods take and return the names of tensors.
class NetGraph {
 public:
  NetGraph(const Net& net, const std::vector<Tensor>& weights) : weights_(weights) {
    constexpr int kTensorFlow2 = 175;  // The graph version of its first release.
    file_.graph.producer = kTensorFlow2;
    const tf::TensorInfo examples = batch_of("examples", net.example);
    file_.graph.nodes.push_back({examples.key,
                                 "Placeholder",
                                 {},
                                 {{"dtype", float_type()}, {"shape", {.shapes = {examples.shape}}}}});
    std::string x = examples.key;
    if (!net.pixels.empty())
      x = add_node({std::string(tf::kPixelRangeNode) + net.pixels, "Identity", {x}, {{"T", float_type()}}});
    Shape shape = net.example;
    for (size_t position = 0; position < net.layers.size(); ++position) {
      const NetLayer& layer = net.layers[position];
      if (layer.kind == NetLayer::Kind::Dropout) continue;
      scope_ = layer_name(layer, position) + "/";
      if (shape != layer.input)
        x = add("Reshape", {x, integers("shape", batch_of("", layer.input).shape.value_or(Shape()))},
                {{"Tshape", int64_type()}});
      x = add_layer(layer, x);
      shape = layer.output;
    }
    const tf::TensorInfo logits = batch_of("logits", shape), probabilities = batch_of("probabilities", shape);
    file_.graph.nodes.push_back({logits.key, "Identity", {x}, {{"T", float_type()}}});
    file_.graph.nodes.push_back({probabilities.key, "Softmax", {x}, {{"T", float_type()}}});
    file_.signatures.push_back(
        {"serving_default", "tensorflow/serving/predict", {examples}, {logits, probabilities}});
  }

  tf::SavedModel saved_model() const { return tf::make_saved_model(file_, variables_); }

 private:
  using Inputs = std::vector<std::string>;

  static tf::Attribute float_type() { return tf::of_type(tf::stored_type(DType::F32)); }
  static tf::Attribute int64_type() { return tf::of_type(tf::stored_type(DType::I64)); }

  static tf::TensorInfo batch_of(const std::string& name, Shape shape) {
    shape.insert(shape.begin(), kUnknown);
    return {name, name + ":0", tf::stored_type(DType::F32), shape};
  }

  std::string add_node(tf::NodeDef node) {
    const std::string name = scope_ + node.name;
    const int earlier = uses_[name]++;
    node.name = earlier == 0 ? name : fmt::format("{}_{}", name, earlier);
    return file_.graph.nodes.emplace_back(std::move(node)).name;
  }

  // The type is float32 unless the attributes say otherwise.
  std::string add(const std::string& op, Inputs inputs, tf::Attributes attributes = {}) {
    attributes.emplace("T", float_type());
    return add_node({op, op, std::move(inputs), std::move(attributes)});
  }

  std::string constant(const std::string& name, const Tensor& value) {
    return add_node(tf::constant(name, tf::stored_type(value.dtype()), value));
  }

  std::string integers(const std::string& name, const Shape& values) {
    return constant(name, Tensor::vector(values));
  }

  // Takes the next weight.
  std::string variable(const std::string& role) {
    const std::string name = scope_ + role;
    if (variables_.size() == weights_.size()) fail("there is no value for the weight {}", quote(name));
    const Tensor& value = weights_[variables_.size()];
    variables_[name] = {tf::stored_type(DType::F32), value};
    file_.graph.nodes.push_back({name,
                                 "VarHandleOp",
                                 {},
                                 {{"dtype", float_type()},
                                  {"shape", {.shapes = {value.shape()}}},
                                  {"shared_name", {.strings = {name}}}}});
    file_.graph.nodes.push_back({name + "/read", "ReadVariableOp", {name}, {{"dtype", float_type()}}});
    return name + "/read";
  }

  std::string reorder_gates(const std::string& weights, int32_t axis);
  std::string add_lstm(const NetLayer& layer, const std::string& x);
  std::string add_layer(const NetLayer& layer, const std::string& x);

  const std::vector<Tensor>& weights_;
  tf::ModelFile file_;
  tf::Bundle variables_;
  std::string scope_;
  std::map<std::string, int> uses_;  // Of each name.
};

// From Keras's order of gates to BlockLSTM's, which has the cell before the forget gate.
std::string NetGraph::reorder_gates(const std::string& weights, int32_t axis) {
  const std::string along = constant("axis", Tensor::scalar(axis));
  const std::string gates = add("Split", {along, weights}, {{"num_split", {.integers = {4}}}});
  return add("ConcatV2", {gates, gates + ":2", gates + ":1", gates + ":3", along},
             {{"N", {.integers = {4}}}});
}

// BlockLSTMV2 has Keras's order, but TensorFlow's gradient of it is wrong.
std::string NetGraph::add_lstm(const NetLayer& layer, const std::string& x) {
  const Inputs parts = {variable("kernel"), variable("recurrent_kernel"),
                        constant("axis", Tensor::scalar<int32_t>(0))};
  const std::string kernels = reorder_gates(add("ConcatV2", parts, {{"N", {.integers = {2}}}}), 1);
  const std::string bias = reorder_gates(variable("bias"), 0);
  const std::string steps = add("Transpose", {x, integers("order", {1, 0, 2})}, {{"Tperm", int64_type()}});

  // The first state is zeros of shape [batch, units].
  const std::string sizes = add("Shape", {x}, {{"out_type", int64_type()}});
  const std::string batch = add("Unpack", {sizes}, {{"T", int64_type()}, {"num", {.integers = {3}}}});
  const std::string state_shape = add("Pack", {batch, constant("units", Tensor::scalar(layer.units))},
                                      {{"T", int64_type()}, {"N", {.integers = {2}}}});
  const std::string blank =
      add("Fill", {state_shape, constant("zero", Tensor::scalar(0.0F))}, {{"index_type", int64_type()}});

  const std::string length = constant("length", Tensor::scalar(layer.input[0]));
  const std::string no_peephole = constant("no_peephole", Tensor::zeros(DType::F32, {layer.units}));
  const std::string cell =
      add("BlockLSTM", {length, steps, blank, blank, kernels, no_peephole, no_peephole, no_peephole, bias},
          {{"forget_bias", {.floats = {0}}}, {"cell_clip", {.floats = {-1}}}});
  const std::string last = integers("last", {layer.input[0] - 1}), end = integers("end", {layer.input[0]});
  return add("StridedSlice", {cell + ":6", last, end, integers("stride", {1})},
             {{"Index", int64_type()}, {"shrink_axis_mask", {.integers = {1}}}});
}

std::string NetGraph::add_layer(const NetLayer& layer, const std::string& x) {
  using Kind = NetLayer::Kind;
  if (layer.kind == Kind::Lstm) return add_lstm(layer, x);
  if (layer.kind == Kind::MaxPool || layer.kind == Kind::AvgPool) {
    const tf::Attribute window{.integers = {1, layer.window[0], layer.window[1], 1}};
    return add(layer.kind == Kind::MaxPool ? "MaxPool" : "AvgPool", {x},
               {{"ksize", window}, {"strides", window}, {"padding", {.strings = {"VALID"}}}});
  }
  const Inputs factors = {x, variable("kernel")};
  const std::string product =
      layer.kind == Kind::Conv
          ? add("Conv2D", factors,
                {{"strides", {.integers = {1, 1, 1, 1}}}, {"padding", {.strings = {"SAME"}}}})
          : add("MatMul", factors);
  const std::string sum = add("BiasAdd", {product, variable("bias")});
  return layer.kind == Kind::Output ? sum : add("Relu", {sum});
}

}  // namespace

void save_net(const Net& net, const std::vector<Tensor>& weights, const std::string& folder) {
  tf::write_saved_model(NetGraph(net, weights).saved_model(), folder);
}

}  // namespace thaw::train
