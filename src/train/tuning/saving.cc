// Saving a fine-tuned TensorFlow model.

#include <set>

#include "base/convert.h"
#include "frontends/tensorflow/files/slices.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "train/tuning/tensorflow_graph.h"

namespace thaw::train::tuning {
namespace {

using Updates = std::map<const std::byte*, Tensor>;  // By the storage of the old value.

Tensor update_of(const Updates& updates, const Tensor& old) {
  const auto found = old.size() > 0 ? updates.find(old.bytes()) : updates.end();
  return found == updates.end() ? Tensor() : found->second;
}

// A partitioned variable is stored whole, and each of its parts is a slice of that.
void store(Tensor& whole, const std::string& slice, const Tensor& part) {
  const tf::Slice all = tf::Slice::whole(whole.shape()), own = tf::parse_slice_text(slice, whole.shape());
  if (own == all) {
    whole = part;
    return;
  }
  const ir::Type types[] = {ir::type_of(whole), ir::type_of(part)};
  const ir::GraphPtr update = ir::trace(types, {}, [&](const ir::Values& in) {
    return ir::emit(ir::UpdateSlice{Shape(whole.rank(), 1)}, {in[0], in[1], ir::indices(own.starts)});
  });
  whole = reference::run(*update, {whole, part})[0];
}

void replace_constants(std::vector<tf::NodeDef>& nodes, const Updates& updates,
                       const std::set<Shape>& shapes) {
  for (tf::NodeDef& node : nodes) {
    const tf::LazyTensor* old = float_constant(node);
    const Tensor value = old && shapes.contains(old->shape()) ? update_of(updates, old->get()) : Tensor();
    if (value.defined()) node.attributes = tf::constant(node.name, old->type(), value).attributes;
  }
}

// Takes what training fed, and gives the trained output and each evident result that needs no more than that.
tf::Signature signature_for(const TensorFlowGraph& model, const Call& call) {
  const tf::Interface& interface = model.interface;
  const auto info_of = [](const TensorSpec& spec) {
    const std::string key =
        spec.tensor.ends_with(":0") ? spec.tensor.substr(0, spec.tensor.size() - 2) : spec.tensor;
    return tf::TensorInfo{key, spec.tensor, tf::stored_type(spec.dtype.value_or(DType::F32)), spec.shape};
  };
  tf::Signature signature{"serving_default", "tensorflow/serving/predict"};
  std::vector<tf::Endpoint> fed;
  for (const TensorSpec& input : call.inputs) {
    signature.inputs.push_back(info_of(input));
    fed.push_back(interface.find_feed(input.name));
  }
  for (const auto& [input, value] : call.settings) {
    // TensorFlow would insist on a value for any input of the signature, default or not.
    if (!input.optional) signature.inputs.push_back(info_of(input));
    fed.push_back(interface.find_feed(input.name));
  }

  const tf::Endpoint trained = interface.find_fetch(call.output);
  signature.outputs.push_back(info_of(interface.describe(call.output)));
  const tf::NodeIndex& index = model.importer.index();
  const std::vector<const tf::NodeDef*> known = tf::nodes_between(index, fed, {&trained, 1});
  for (const std::string& name : interface.default_fetches()) {
    const tf::Endpoint other = interface.find_fetch(name);
    const auto is_provided = [&](const tf::NodeDef* node) {
      return !node->inputs.empty() || node->op == "Const" || std::ranges::binary_search(known, node);
    };
    if (other != trained && std::ranges::all_of(tf::nodes_between(index, fed, {&other, 1}), is_provided))
      signature.outputs.push_back(info_of(interface.describe(name)));
  }
  return signature;
}

}  // namespace

tf::SavedModel with_weights(const TensorFlowGraph& model, const Call& call, const Update& update) {
  const auto& [all, weights, values] = update;
  Updates updates;
  std::set<Shape> shapes;
  for (size_t i = 0; i < weights.size(); ++i) {
    updates[weights[i].value.bytes()] = convert(values.at(i), weights[i].value.dtype());
    shapes.insert(weights[i].value.shape());
  }
  const tf::ModelFile& original = model.file;
  const std::vector<tf::RestoredVariable> restored = model.importer.restored_variables();
  if (model.original_files && std::ranges::all_of(weights, &StoredWeight::is_variable)) {
    tf::SavedModel saved = *model.original_files;
    saved.variables = tf::read_bundle(*original.checkpoint);
    for (const tf::RestoredVariable& variable : restored) {
      if (const Tensor value = update_of(updates, variable.value); value.defined())
        store(saved.variables.at(variable.key).value, variable.slice, value);
    }
    return saved;
  }

  tf::ModelFile file = original;
  replace_constants(file.graph.nodes, updates, shapes);
  for (auto& [name, function] : file.graph.functions) replace_constants(function.nodes, updates, shapes);
  if (file.signatures.empty()) file.signatures.push_back(signature_for(model, call));
  tf::Bundle variables;
  std::set<std::string> frozen;
  for (const tf::RestoredVariable& variable : restored) {
    const auto weight = std::ranges::find(all, variable.node, &StoredWeight::name);
    if (weight == all.end() || weight->role != Role::Trainable) frozen.insert(variable.node);
    const Tensor value = update_of(updates, variable.value);
    variables[variable.node] = {
        original.checkpoint->find(variable.key)->type,
        value.defined() ? value : original.checkpoint->read(variable.key, variable.slice)};
  }
  return tf::make_saved_model(std::move(file), std::move(variables), frozen);
}

}  // namespace thaw::train::tuning
