#include "frontends/tensorflow/interface.h"

#include "base/error.h"
#include "frontends/common/names.h"
#include "frontends/tensorflow/import/evident.h"
#include "frontends/tensorflow/write/graph_def.h"

namespace thaw::tf {
namespace {

using frontend::near_names;
using frontend::quoted_list;

// Those that could take the same feeds and would give other results. Traces of one function are NAME.1 and so
// on.
std::vector<std::string> rivals_of(const Signature& first, const ModelFile& file) {
  std::vector<std::string> keys;
  if (first.key == "serving_default" || first.key == "__call__") return keys;
  for (const Signature& other : file.signatures) {
    if (other.inputs.size() == first.inputs.size() && !other.key.starts_with(first.key + ".") &&
        !std::ranges::equal(other.outputs, first.outputs, {}, &TensorInfo::tensor, &TensorInfo::tensor))
      keys.push_back(other.key);
  }
  return keys;
}

std::optional<DType> dtype_attribute(const NodeDef& node, std::string_view key, int output = 0) {
  const Attribute* attribute = find_attribute(node, key);
  return attribute && output < attribute->types.size() ? attribute->types[output].dtype() : std::nullopt;
}

// What a node says of an output that cannot be computed, such as one of an input pipeline.
void adopt_attributes(TensorSpec& spec, const NodeIndex& index, Endpoint endpoint) {
  for (const std::string_view key : {"output_types", "component_types", "Tout"}) {
    if (!spec.dtype) spec.dtype = dtype_attribute(*endpoint.node, key, endpoint.output);
  }
  for (const std::string_view key : {"output_shapes", "_output_shapes"}) {
    const Attribute* attribute = find_attribute(*endpoint.node, key);
    if (!spec.shape && attribute && endpoint.output < attribute->shapes.size())
      spec.shape = attribute->shapes[endpoint.output];
  }
  const NodeDef* queue =
      endpoint.node->op.starts_with("QueueDequeue") ? index.first_input(*endpoint.node) : nullptr;
  const Attribute* items = queue ? find_attribute(*queue, "shapes") : nullptr;
  if (spec.shape || !items || endpoint.output >= items->shapes.size()) return;
  spec.shape = items->shapes[endpoint.output];
  if (spec.shape && !has_op(*endpoint.node, "QueueDequeue QueueDequeueV2"))
    spec.shape->insert(spec.shape->begin(), kUnknown);
}

void adopt(TensorSpec& spec, const std::optional<ir::Type>& type) {
  if (!type || type->is_list()) return;
  if (!spec.dtype) spec.dtype = type->dtype;
  if (!spec.shape) spec.shape = type->shape;
}

}  // namespace

ModelFile load_file(const std::string& path, const LoadOptions& options) {
  ModelFile file = read_model(path, options);
  file.custom_ops = load_op_libraries(options.op_libraries);
  return file;
}

const Signature* choose_signature(const ModelFile& file, const std::string& key) {
  const auto& signatures = file.signatures;
  const auto found = std::ranges::find(signatures, key.empty() ? "serving_default" : key, &Signature::key);
  if (found != signatures.end()) return &*found;
  if (key.empty()) return signatures.empty() ? nullptr : &signatures[0];
  if (signatures.empty())
    fail("{} has no signatures\nleave out --signature, and name tensors with -i and -o", quote(file.path));
  std::vector<std::string> keys;
  for (const Signature& signature : signatures) keys.push_back(signature.key);
  fail("the model has no signature {}\nuse --signature {}", quote(key), quoted_list(keys, " or "));
}

TensorSpec spec_of(const TensorInfo& info) {
  return {info.key, info.tensor, info.type.dtype(), info.shape, info.default_value.has_value()};
}

std::vector<thaw::Signature> signatures_of(const ModelFile& file) {
  std::vector<thaw::Signature> signatures;
  for (const Signature& signature : file.signatures) {
    thaw::Signature& described = signatures.emplace_back(thaw::Signature{signature.key, signature.method});
    std::ranges::transform(signature.inputs, std::back_inserter(described.inputs), spec_of);
    std::ranges::transform(signature.outputs, std::back_inserter(described.outputs), spec_of);
  }
  return signatures;
}

bool is_inside_call(const NodeIndex& index, const std::string& name) {
  if (index.resolve(name).node) return false;
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    const NodeDef* call = index.find(std::string_view(name).substr(0, end));
    if (call && has_op(*call, "PartitionedCall StatefulPartitionedCall")) return true;
  }
  return false;
}

std::string recorded_pixel_range(const NodeIndex& index, Endpoint input) {
  for (const NodeDef& node : index.graph().nodes) {
    if (node.name.starts_with(kPixelRangeNode) && index.first_input(node) == input.node)
      return node.name.substr(kPixelRangeNode.size());
  }
  return "";
}

std::string recorded_labels(const NodeIndex& index, Endpoint output) {
  const NodeDef* columns = index.find(kColumnsNode);
  const NodeDef* holder = columns && index.first_input(*columns) == output.node ? columns : output.node;
  for (const std::string& input : holder->inputs) {
    const NodeDef* node = index.resolve(input).node;
    const Attribute* value =
        node && node->name.starts_with(kLabelsNode) ? find_attribute(*node, "value") : nullptr;
    if (value && value->tensors.size() == 1) return value->tensors[0].get().item<std::string>();
  }
  return "";
}

Interface::Interface(const ModelFile& file, const NodeIndex& index, const std::string& signature)
    : file_(file), index_(index), signature_(choose_signature(file, signature)) {
  if (signature_ && signature.empty()) rivals_ = rivals_of(*signature_, file);
}

const TensorInfo* Interface::find_key(const std::string& name, bool is_feed) const {
  if (!signature_) return nullptr;
  const auto find_in = [&](const std::vector<TensorInfo>& tensors) {
    const auto found = std::ranges::find(tensors, name, &TensorInfo::key);
    return found == tensors.end() ? nullptr : &*found;
  };
  if (const TensorInfo* info = find_in(is_feed ? signature_->inputs : signature_->outputs)) return info;
  return index_.resolve(name).node ? nullptr : find_in(is_feed ? signature_->outputs : signature_->inputs);
}

Endpoint Interface::find(const std::string& name, bool is_feed) const {
  const TensorInfo* info = find_key(name, is_feed);
  const Endpoint endpoint = index_.resolve(info ? info->tensor : name);
  if (!endpoint.node && info)
    fail("the signature's {} is {}, which is not in the graph", quote(name), quote(info->tensor));
  if (!endpoint.node || endpoint.output == kControl) refuse(name);
  if (endpoint.output > 0 && has_op(*endpoint.node, "Placeholder PlaceholderWithDefault Const Identity")) {
    fail("{} has no output {}\nuse {}", quote(endpoint.node->name), endpoint.output,
         quote(endpoint.node->name + ":0"));
  }
  return endpoint;
}

Endpoint Interface::find_feed(const std::string& name) const { return find(name, true); }
Endpoint Interface::find_fetch(const std::string& name) const { return find(name, false); }

void Interface::refuse(const std::string& name) const {
  std::vector<std::string_view> candidates;
  for (const NodeDef& node : file_.graph.nodes) candidates.push_back(node.name);
  if (signature_) {
    for (const TensorInfo& info : signature_->inputs) candidates.push_back(info.key);
    for (const TensorInfo& info : signature_->outputs) candidates.push_back(info.key);
  }
  const std::vector<std::string> near =
      near_names(std::string_view(name).substr(0, name.find(':')), candidates);
  if (!near.empty())
    fail("the model has no tensor {}\ndid you mean {}?", quote(name), quoted_list(near, " or "));

  std::vector<std::string> names;
  for (const TensorSpec& input : inputs()) names.push_back(input.name);
  names.insert(names.end(), default_fetches().begin(), default_fetches().end());
  if (names.empty()) fail("the model has no tensor {}", quote(name));
  fail("the model has no tensor {}\nits inputs and outputs are {}", quote(name), quoted_list(names, " and "));
}

const std::vector<std::string>& Interface::default_fetches() const {
  std::call_once(fetches_once_, [&] {
    if (signature_) {
      for (const TensorInfo& output : signature_->outputs) default_fetches_.push_back(output.key);
    } else {
      for (const Endpoint result : evident_results(index_)) default_fetches_.push_back(tensor_name(result));
    }
  });
  return default_fetches_;
}

TensorSpec Interface::declared(const std::string& name, bool is_feed) const {
  const Endpoint endpoint = find(name, is_feed);
  const NodeDef& node = *endpoint.node;
  const TensorInfo* info = find_key(name, is_feed);
  TensorSpec spec = info ? spec_of(*info) : TensorSpec{name, tensor_name(endpoint)};
  if (is_placeholder(node) || has_op(node, "Const Variable VariableV2")) {
    spec.dtype = dtype_attribute(node, "dtype");
    if (const PartialShape shape = declared_shape(node, file_.graph.producer)) spec.shape = shape;
    spec.optional |= node.op == "PlaceholderWithDefault";
  }
  return spec;
}

std::vector<TensorSpec> Interface::inputs_for(const std::vector<std::string>& fetches) const {
  std::vector<TensorSpec> specs;
  if (signature_ && fetches == default_fetches()) {
    for (const TensorInfo& input : signature_->inputs) {
      specs.push_back(index_.resolve(input.tensor).node ? declared(input.key, true) : spec_of(input));
    }
    return specs;
  }
  std::vector<Endpoint> tensors;
  for (const std::string& fetch : fetches) tensors.push_back(find_fetch(fetch));
  // What only fills a pipeline is not needed once its ends are fed.
  const std::vector<Endpoint> ends = pipeline_ends(index_, ancestors_of(index_, tensors));
  const std::vector<const NodeDef*> needed = nodes_between(index_, ends, tensors);
  for (const Endpoint end : pipeline_ends(index_, needed)) {
    specs.push_back(declared(tensor_name(end), true));
    adopt_attributes(specs.back(), index_, end);
  }
  for (const NodeDef* node : needed) {
    std::string name = node->name + ":0";
    if (!is_placeholder(*node) || std::ranges::count(file_.assets, name, &Asset::tensor) > 0) continue;
    if (signature_) {
      const auto keyed = std::ranges::find(signature_->inputs, name, &TensorInfo::tensor);
      if (keyed != signature_->inputs.end()) name = keyed->key;
    }
    specs.push_back(declared(name, true));
  }
  return specs;
}

const std::vector<TensorSpec>& Interface::inputs() const {
  std::call_once(inputs_once_, [&] { inputs_ = inputs_for(default_fetches()); });
  return inputs_;
}

Request Interface::request_for(const std::vector<TensorSpec>& inputs,
                               const std::vector<std::string>& fetches) const {
  Request request;
  for (const TensorSpec& input : inputs) {
    if (input.optional) continue;
    Feed& feed = request.feeds.emplace_back(Feed{find_feed(input.name)});
    if (input.dtype && input.shape) feed.type = {*input.dtype, *input.shape};
  }
  complete(request, fetches);
  return request;
}

std::vector<TensorSpec> Interface::outputs_of(const std::vector<std::string>& fetches,
                                              const Analysis& analysis) const {
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < fetches.size(); ++i) {
    specs.push_back(declared(fetches[i], false));
    if (i < analysis.types.size()) adopt(specs.back(), analysis.types[i]);
  }
  return specs;
}

// A fault in the graph is for run() to report: here it only leaves the types unknown.
Analysis Interface::try_analysis(const std::vector<std::string>& fetches) const {
  try {
    return analyse(file_, request_for(inputs_for(fetches), fetches));
  } catch (const Error&) {
    return {};
  }
}

const std::vector<TensorSpec>& Interface::outputs() const {
  std::call_once(outputs_once_, [&] {
    if (signature_) {
      for (const TensorInfo& output : signature_->outputs) outputs_.push_back(spec_of(output));
    } else {
      outputs_ = outputs_of(default_fetches(), try_analysis(default_fetches()));
    }
  });
  return outputs_;
}

TensorSpec Interface::describe(const std::string& name) const {
  TensorSpec spec = declared(name, true);
  const NodeDef& node = *find_feed(name).node;
  if (is_placeholder(node) || (spec.dtype && spec.shape)) return spec;
  for (const std::optional<ir::Type>& type : try_analysis({spec.tensor}).types) adopt(spec, type);
  adopt_attributes(spec, index_, find_feed(name));
  return spec;
}

TensorSpec Interface::requirement_for(const std::string& name) const {
  const NodeDef& node = *find_feed(name).node;
  TensorSpec spec = declared(name, true);
  spec.tensor = tensor_name(find_feed(name));
  if (!spec.dtype) spec.dtype = describe(name).dtype;
  spec.shape = is_placeholder(node) ? declared_shape(node, file_.graph.producer) : PartialShape();
  return spec;
}

void Interface::complete(Request& request, const std::vector<std::string>& fetches) const {
  for (const std::string& fetch : fetches) {
    // "^node" runs it for its effects alone, whatever its outputs are.
    const Endpoint effects = fetch.starts_with('^') ? index_.resolve(fetch) : Endpoint();
    request.fetches.push_back(effects.node ? effects : find_fetch(fetch));
  }
  if (!signature_) return;
  const auto is_key = [&](const std::string& fetch) { return find_key(fetch, false) != nullptr; };
  if (!rivals_.empty() && std::ranges::any_of(fetches, is_key)) {
    fail("the model has several signatures, and none is the default\nuse --signature {} or {}",
         quote(signature_->key), quoted_list(rivals_, " or "));
  }
  for (const TensorInfo& output : signature_->outputs) request.aliases[output.tensor] = output.key;
  for (const TensorInfo& input : signature_->inputs) {
    request.aliases[input.tensor] = input.key;
    if (!input.default_value) continue;
    const Endpoint endpoint = find_feed(input.key);
    if (std::ranges::count(request.feeds, endpoint, &Feed::endpoint) == 0) {
      request.feeds.push_back({endpoint, {}, input.default_value->get()});
    }
  }
}

}  // namespace thaw::tf
