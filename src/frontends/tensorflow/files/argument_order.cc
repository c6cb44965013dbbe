#include "frontends/tensorflow/files/argument_order.h"

#include <algorithm>

#include "base/limits.h"
#include "frontends/tensorflow/files/object_graph.h"

namespace thaw::tf {
namespace {

using Keys = std::map<std::string, std::string>;  // By the name that each value has in a graph or function.

// What TensorFlow puts around a function to make a signature of it. It takes keywords, in sorted order.
constexpr std::string_view kWrapperPrefix = "__inference_signature_wrapper";

const NodeDef* call_taking(const std::vector<NodeDef>& nodes, const Keys& keys) {
  const auto found = std::ranges::find_if(nodes, [&](const NodeDef& node) {
    return node.op.ends_with("PartitionedCall") && std::ranges::all_of(keys, [&](const auto& key) {
             return std::ranges::count(node.inputs, key.first);
           });
  });
  return found == nodes.end() ? nullptr : &*found;
}

}  // namespace

std::vector<std::string> argument_order(const GraphDef& graph, const Signature& signature) {
  Keys keys;
  for (const TensorInfo& input : signature.inputs)
    keys[input.tensor.substr(0, input.tensor.rfind(':'))] = input.key;
  const NodeDef* call = call_taking(graph.nodes, keys);
  // In a graph that was built by hand, a call is only one op among others.
  if (!call || signature.outputs.empty() || !signature.outputs[0].tensor.starts_with(call->name + ":"))
    return {};

  // A model that was loaded and saved again has one wrapper inside another.
  for (int depth = 0; call && depth < kMaxNesting; ++depth) {
    const auto callee = graph.functions.find(callee_of(*call));
    if (callee == graph.functions.end()) break;
    const FunctionDef& function = callee->second;
    std::vector<std::string> order;
    Keys arguments;
    for (size_t i = 0; i < std::min(call->inputs.size(), function.inputs.size()); ++i) {
      if (const auto key = keys.find(call->inputs[i]); key != keys.end())
        arguments[function.inputs[i].name] = order.emplace_back(key->second);
    }
    if (!function.name.starts_with(kWrapperPrefix)) return order;
    keys = std::move(arguments);
    call = call_taking(function.nodes, keys);
  }
  return {};
}

}  // namespace thaw::tf
