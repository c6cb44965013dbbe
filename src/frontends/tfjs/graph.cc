#include "frontends/tfjs/graph.h"

#include <algorithm>

#include "base/convert.h"
#include "base/error.h"
#include "frontends/keras/files/node_json.h"
#include "frontends/tensorflow/files/tensor_proto.h"
#include "frontends/tensorflow/write/graph_def.h"

namespace thaw::tfjs {
namespace {

using keras::field_of;
using keras::List;
using keras::Object;

List items_of(const Object& message, std::string_view field) {
  return field_of(message, field).otherwise(List()).items();
}

class NodeReader {
 public:
  NodeReader(const std::map<std::string, Tensor>& weights, std::string function)
      : weights_(weights), function_(std::move(function)) {}

  std::vector<tf::NodeDef> read(const List& nodes) && {
    for (const Object& each : nodes) {
      tf::NodeDef node = keras::node_from_json(each);
      if (node.op == "FusedDepthwiseConv2dNative") node.op = "_FusedDepthwiseConv2dNative";
      if (node.op == "Const")
        add_constant(node);
      else if (node.op.starts_with("_Fused"))
        add_fused(std::move(node));
      else if (node.op == "Prelu" && node.inputs.size() >= 2)
        add_prelu(node.name, node.inputs[0], node.inputs[1]);
      else
        nodes_.push_back(std::move(node));
    }
    return std::move(nodes_);
  }

 private:
  // Its value has the node's name. The converter narrows 64 bits to 32.
  void add_constant(tf::NodeDef& node) {
    auto value = weights_.find(node.name);
    if (value == weights_.end()) value = weights_.find(function_ + "/" + node.name);
    if (value == weights_.end()) fail("it lacks the weight {}", quote(node.name));
    const std::vector<tf::TfType>& types = node.attributes["dtype"].types;
    const tf::TfType type = types.empty() ? tf::stored_type(value->second.dtype()) : types[0];
    nodes_.push_back(tf::constant(node.name, type, convert(value->second, tf::storable_dtype(type))));
    nodes_.back().inputs = node.inputs;
  }

  // It may have no bias, and may end in a PReLU whose slopes are its last input.
  void add_fused(tf::NodeDef node) {
    std::vector<std::string>& steps = node.attributes["fused_ops"].strings;
    std::erase(steps, "NoOp");
    const auto controls =
        std::ranges::find_if(node.inputs, [](const std::string& input) { return input.starts_with('^'); });
    if (steps.empty() || steps.back() != "Prelu" || controls == node.inputs.begin())
      return nodes_.push_back(std::move(node));
    const std::string name = node.name, slopes = std::move(controls[-1]);
    steps.pop_back();
    node.inputs.erase(controls - 1);
    node.name += "/product";
    add_prelu(name, add(std::move(node), "output"), slopes);
  }

  void add_prelu(const std::string& name, const std::string& x, const std::string& slopes) {
    const tf::TfType type = tf::stored_type(DType::F32);
    const tf::Attributes of_floats{{"T", tf::of_type(type)}};
    tf::NodeDef zero = tf::constant(name + "/zero", type, Tensor::scalar(0.0F));
    zero.inputs = {"^" + x.substr(0, x.find(':'))};  // So that it is in the same loop.
    const std::string is_positive =
        add({name + "/is_positive", "Greater", {x, add(std::move(zero), "output")}, of_floats}, "z");
    add({name,
         "SelectV2",
         {is_positive, x, add({name + "/scaled", "Mul", {x, slopes}, of_floats}, "z")},
         of_floats},
        "output");
  }

  // Returns its result, as inputs spell it here.
  std::string add(tf::NodeDef node, std::string_view result) {
    const std::string& name = nodes_.emplace_back(std::move(node)).name;
    return function_.empty() ? name : fmt::format("{}:{}:0", name, result);
  }

  const std::map<std::string, Tensor>& weights_;
  const std::string function_;  // Empty for the graph itself.
  std::vector<tf::NodeDef> nodes_;
};

std::vector<tf::ArgDef> read_arguments(const List& arguments) {
  std::vector<tf::ArgDef> result;
  for (const Object& argument : arguments)
    result.push_back({argument["name"].text(), keras::type_from_json(argument["type"])});
  return result;
}

tf::FunctionDef read_function(const Object& spelled, const std::map<std::string, Tensor>& weights) {
  const Object& signature = spelled["signature"];
  tf::FunctionDef function{signature["name"].text(), read_arguments(items_of(signature, "inputArg")),
                           read_arguments(items_of(signature, "outputArg"))};
  function.nodes = NodeReader(weights, function.name).read(items_of(spelled, "nodeDef"));
  for (const Object returns = spelled["ret"].otherwise(keras::Dict());
       const auto& [name, tensor] : returns.entries())
    function.returns[name] = tensor.text();
  return function;
}

// Empty unless each has a tensor and a type: early converters listed only names.
std::vector<tf::TensorInfo> read_tensors(const Object& tensors) {
  std::vector<tf::TensorInfo> result;
  if (tensors.is_none()) return result;
  for (const auto& [key, info] : tensors.entries()) {
    if (info["dtype"].is_none()) return {};
    const std::string& name = info["name"].text();
    const Object shape = field_of(info, "tensorShape");
    result.push_back({key, name.find(':') == std::string::npos ? name + ":0" : name,
                      keras::type_from_json(info["dtype"]),
                      shape.is_none() ? PartialShape() : keras::shape_from_json(shape)});
  }
  return result;
}

}  // namespace

void read_graph(const Object& model, const NamedWeights& weights, tf::ModelFile& file) {
  if (!model["modelInitializer"].is_none())
    unsupported(
        "has lookup tables to initialise, which is not supported\nuse the SavedModel that it was converted "
        "from");
  const std::map<std::string, Tensor> by_name(weights.begin(), weights.end());
  const Object& graph = model["modelTopology"];
  file.graph.nodes = NodeReader(by_name, "").read(items_of(graph, "node"));
  if (file.graph.nodes.empty()) fail("its graph has no nodes");
  for (const Object& spelled : items_of(graph["library"], "function")) {
    tf::FunctionDef function = read_function(spelled, by_name);
    file.graph.functions[function.name] = std::move(function);
  }
  file.graph.producer =
      static_cast<int>(keras::integer_from_json(graph["versions"]["producer"].otherwise(0)));

  const Object spelled = model["signature"].otherwise(model["userDefinedMetadata"]["signature"]);
  tf::Signature signature{"serving_default", "", read_tensors(spelled["inputs"]),
                          read_tensors(spelled["outputs"])};
  if (!signature.inputs.empty() && !signature.outputs.empty())
    file.signatures.push_back(std::move(signature));
}

}  // namespace thaw::tfjs
