#include "session/interface.h"

#include <cctype>
#include <numeric>

#include "base/error.h"
#include "frontends/tensorflow/import/evident.h"

namespace thaw::session {
namespace {

using tf::Endpoint;
using tf::NodeDef;
using tf::TensorInfo;

constexpr size_t kMaxSuggestions = 3;
constexpr size_t kMaxListed = 8;

std::string quoted_list(const std::vector<std::string>& names, std::string_view last_separator) {
  std::string text;
  const size_t count = std::min(names.size(), kMaxListed);
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) text += i + 1 == names.size() ? last_separator : ", ";
    text += quote(names[i]);
  }
  return count < names.size() ? fmt::format("{} and {} more", text, names.size() - count) : text;
}

// Levenshtein's, blind to case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + differs}));
    }
  }
  return row.back();
}

// The candidates that are a slip of the finger away, or that differ only by a scope.
std::vector<std::string> near_names(std::string_view name, const std::vector<std::string_view>& candidates) {
  constexpr size_t kMaxCompared = 256;
  const size_t limit = std::clamp<size_t>(name.size() / 3, 1, 4);
  const auto is_within = [](std::string_view whole, std::string_view part) {
    return whole.size() > part.size() &&
           ((whole.ends_with(part) && whole[whole.size() - part.size() - 1] == '/') ||
            (whole.starts_with(part) && whole[part.size()] == '/'));
  };
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string_view candidate : candidates) {
    const size_t gap = std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size());
    const size_t distance =
        gap <= limit && name.size() <= kMaxCompared ? edit_distance(name, candidate) : limit + 1;
    if (distance <= limit) {
      ranked.emplace_back(distance, candidate);
    } else if (is_within(candidate, name) || is_within(name, candidate)) {
      ranked.emplace_back(limit + gap, candidate);
    }
  }
  std::ranges::sort(ranked);
  ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranked.size(), kMaxSuggestions); ++i) names.emplace_back(ranked[i].second);
  return names;
}

// Those that could take the same feeds and would give other results. Traces of one function are NAME.1 and so
// on.
std::vector<std::string> rivals_of(const tf::Signature& first, const tf::ModelFile& file) {
  std::vector<std::string> keys;
  if (first.key == "serving_default" || first.key == "__call__") return keys;
  for (const tf::Signature& other : file.signatures) {
    if (other.inputs.size() == first.inputs.size() && !other.key.starts_with(first.key + ".") &&
        !std::ranges::equal(other.outputs, first.outputs, {}, &TensorInfo::tensor, &TensorInfo::tensor))
      keys.push_back(other.key);
  }
  return keys;
}

std::optional<DType> dtype_attribute(const NodeDef& node, std::string_view key, int output = 0) {
  const tf::Attribute* attribute = tf::find_attribute(node, key);
  return attribute && output < attribute->types.size() ? attribute->types[output].dtype() : std::nullopt;
}

// What a node says of an output that cannot be computed, such as one of an input pipeline.
void adopt_attributes(TensorSpec& spec, Endpoint endpoint) {
  for (const std::string_view key : {"output_types", "component_types", "Tout"}) {
    if (!spec.dtype) spec.dtype = dtype_attribute(*endpoint.node, key, endpoint.output);
  }
  for (const std::string_view key : {"output_shapes", "_output_shapes"}) {
    const tf::Attribute* attribute = tf::find_attribute(*endpoint.node, key);
    if (!spec.shape && attribute && endpoint.output < attribute->shapes.size())
      spec.shape = attribute->shapes[endpoint.output];
  }
}

void adopt(TensorSpec& spec, const std::optional<ir::Type>& type) {
  if (!type || type->is_list()) return;
  if (!spec.dtype) spec.dtype = type->dtype;
  if (!spec.shape) spec.shape = type->shape;
}

}  // namespace

tf::ModelFile read_file(const std::string& path, const LoadOptions& options) {
  tf::ModelFile file = tf::read_model(path, options);
  file.custom_ops = tf::load_op_libraries(options.op_libraries);
  return file;
}

const tf::Signature* choose_signature(const tf::ModelFile& file, const std::string& key) {
  const auto& signatures = file.signatures;
  const auto found =
      std::ranges::find(signatures, key.empty() ? "serving_default" : key, &tf::Signature::key);
  if (found != signatures.end()) return &*found;
  if (key.empty()) return signatures.empty() ? nullptr : &signatures[0];
  if (signatures.empty())
    fail("{} has no signatures\nleave out --signature, and name tensors with -i and -o", quote(file.path));
  std::vector<std::string> keys;
  for (const tf::Signature& signature : signatures) keys.push_back(signature.key);
  fail("the model has no signature {}\nuse --signature {}", quote(key), quoted_list(keys, " or "));
}

TensorSpec spec_of(const TensorInfo& info) {
  return {info.key, info.tensor, info.type.dtype(), info.shape, info.default_value.has_value()};
}

Interface::Interface(const tf::ModelFile& file, const tf::NodeIndex& index, const std::string& signature)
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
  if (!endpoint.node || endpoint.output == tf::kControl) refuse(name);
  if (endpoint.output > 0 &&
      tf::has_op(*endpoint.node, "Placeholder PlaceholderWithDefault Const Identity")) {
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
      for (const Endpoint result : tf::evident_results(index_))
        default_fetches_.push_back(tensor_name(result));
    }
  });
  return default_fetches_;
}

TensorSpec Interface::declared(const std::string& name, bool is_feed) const {
  const Endpoint endpoint = find(name, is_feed);
  const NodeDef& node = *endpoint.node;
  const TensorInfo* info = find_key(name, is_feed);
  TensorSpec spec = info ? spec_of(*info) : TensorSpec{name, tensor_name(endpoint)};
  if (tf::is_placeholder(node) || tf::has_op(node, "Const Variable VariableV2")) {
    spec.dtype = dtype_attribute(node, "dtype");
    if (const PartialShape shape = tf::declared_shape(node, file_.graph.producer)) spec.shape = shape;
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
  for (const NodeDef* node : tf::ancestors_of(index_, tensors)) {
    std::string name = node->name + ":0";
    if (!tf::is_placeholder(*node) || std::ranges::count(file_.assets, name, &tf::Asset::tensor) > 0)
      continue;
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

tf::Request Interface::request_for(const std::vector<TensorSpec>& inputs,
                                   const std::vector<std::string>& fetches) const {
  tf::Request request;
  for (const TensorSpec& input : inputs) {
    if (input.optional) continue;
    tf::Feed& feed = request.feeds.emplace_back(tf::Feed{find_feed(input.name)});
    if (input.dtype && input.shape) feed.type = {*input.dtype, *input.shape};
  }
  complete(request, fetches);
  return request;
}

std::vector<TensorSpec> Interface::outputs_of(const std::vector<std::string>& fetches,
                                              const tf::Analysis& analysis) const {
  std::vector<TensorSpec> specs;
  for (size_t i = 0; i < fetches.size(); ++i) {
    specs.push_back(declared(fetches[i], false));
    if (i < analysis.types.size()) adopt(specs.back(), analysis.types[i]);
  }
  return specs;
}

// A fault in the graph is for run() to report: here it only leaves the types unknown.
tf::Analysis Interface::try_analysis(const std::vector<std::string>& fetches) const {
  try {
    return tf::analyse(file_, request_for(inputs_for(fetches), fetches));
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
  if (tf::is_placeholder(node) || (spec.dtype && spec.shape)) return spec;
  for (const std::optional<ir::Type>& type : try_analysis({spec.tensor}).types) adopt(spec, type);
  adopt_attributes(spec, find_feed(name));
  return spec;
}

TensorSpec Interface::requirement_for(const std::string& name) const {
  const NodeDef& node = *find_feed(name).node;
  TensorSpec spec = declared(name, true);
  if (!spec.dtype) spec.dtype = describe(name).dtype;
  spec.shape = tf::is_placeholder(node) ? tf::declared_shape(node, file_.graph.producer) : PartialShape();
  return spec;
}

void Interface::complete(tf::Request& request, const std::vector<std::string>& fetches) const {
  for (const std::string& fetch : fetches) request.fetches.push_back(find_fetch(fetch));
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
    if (std::ranges::count(request.feeds, endpoint, &tf::Feed::endpoint) == 0) {
      request.feeds.push_back({endpoint, {}, input.default_value->get()});
    }
  }
}

}  // namespace thaw::session
