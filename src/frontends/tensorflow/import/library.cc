#include "frontends/tensorflow/import/library.h"

#include "base/limits.h"

namespace thaw::tf {
namespace {

bool has_placeholder(const Attributes& attributes) {
  for (const auto& [key, attribute] : attributes) {
    if (!attribute.placeholder.empty()) return true;
    for (const FunctionName& function : attribute.functions) {
      if (function.attributes && has_placeholder(*function.attributes)) return true;
    }
  }
  return false;
}

bool has_placeholder(const FunctionDef& def) {
  return std::ranges::any_of(def.nodes, [](const NodeDef& node) { return has_placeholder(node.attributes); });
}

void fill(Attributes& attributes, const FunctionDef& def, const Attributes* given) {
  for (auto& [key, attribute] : attributes) {
    if (attribute.placeholder.empty()) {
      for (FunctionName& function : attribute.functions) {
        if (!function.attributes) continue;
        auto filled = std::make_shared<Attributes>(*function.attributes);
        fill(*filled, def, given);
        function.attributes = std::move(filled);
      }
      continue;
    }
    const Attributes& source =
        given && given->contains(attribute.placeholder) ? *given : def.default_attributes;
    const auto found = source.find(attribute.placeholder);
    if (found == source.end()) {
      fail("function {} is called without its attribute {}", quote(def.name), quote(attribute.placeholder));
    }
    attribute = found->second;
  }
}

std::vector<NodeDef> filled_nodes(const FunctionDef& def, const Attributes* given) {
  if (!has_placeholder(def)) return {};
  std::vector<NodeDef> nodes = def.nodes;
  for (NodeDef& node : nodes) fill(node.attributes, def, given);
  return nodes;
}

std::vector<NodeDef> argument_nodes(const FunctionDef& def) {
  for (const auto* list : {&def.inputs, &def.outputs}) {
    for (const ArgDef& argument : *list) {
      if (!argument.number_attribute.empty() || !argument.type_list_attribute.empty()) {
        unsupported("function {} has a list, {}, as one argument", quote(def.name), quote(argument.name));
      }
    }
  }
  std::vector<NodeDef> nodes;
  for (const ArgDef& argument : def.inputs) nodes.push_back({argument.name, "_Arg"});
  return nodes;
}

}  // namespace

Function::Function(const ModelFile& file, const FunctionDef& def, const Attributes* attributes)
    : def_(def),
      filled_nodes_(filled_nodes(def, attributes)),
      arguments_(argument_nodes(def)),
      index_(file.graph, filled_nodes_.empty() ? def.nodes : filled_nodes_, arguments_, &file.custom_ops) {}

Endpoint Function::output(int position) const {
  const std::string& name = def_.outputs.at(position).name;
  const auto source = def_.returns.find(name);
  const Endpoint endpoint = source == def_.returns.end() ? Endpoint() : index_.resolve(source->second);
  if (!endpoint.node) fail("function {} does not define its output {}", quote(def_.name), quote(name));
  return endpoint;
}

const Outline& Function::outline(const std::vector<bool>& wanted) {
  if (const auto cached = outlines_.find(wanted); cached != outlines_.end()) return cached->second;
  std::vector<Endpoint> feeds;
  for (const NodeDef& argument : arguments_) feeds.push_back({&argument, 0});
  std::vector<Endpoint> fetches;
  for (int i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) fetches.push_back(output(i));
  }
  for (const std::string& name : def_.control_returns) {
    fetches.push_back({index_.find(name), kControl});
    if (!fetches.back().node) fail("function {} has no node {}", quote(def_.name), quote(name));
  }
  return outlines_.emplace(wanted, make_outline(index_, feeds, fetches)).first->second;
}

Library::Library(const ModelFile& file, std::shared_ptr<ModelState> state)
    : file_(file), index_(file.graph, &file.custom_ops), state_(std::move(state)) {
  for (const NodeDef& node : file.graph.nodes) {
    if (!writes_variable(node)) continue;
    if (const NodeDef* constant = frozen_variable_of(index_, node)) frozen_variables_.insert(constant);
  }
}

Function& Library::function(std::string_view name, const Attributes* attributes) {
  const auto found = file_.graph.functions.find(name);
  if (found == file_.graph.functions.end()) fail("the graph has no function {}", quote(name));
  const FunctionDef& def = found->second;
  // One with no placeholder is shared by all its callers.
  std::unique_ptr<Function>& function = functions_[{&def, has_placeholder(def) ? attributes : nullptr}];
  if (!function) function = std::make_unique<Function>(file_, def, attributes);
  return *function;
}

double Library::expanded_size(std::string_view name, int depth) {
  const auto found = file_.graph.functions.find(name);
  if (found == file_.graph.functions.end() || depth > kMaxNesting) return 0;
  const auto [size, is_new] = expanded_sizes_.emplace(&found->second, 0);
  if (!is_new) return size->second;
  double total = 0;
  for (const NodeDef& node : found->second.nodes) {
    total += 1 + expanded_size(node.op, depth + 1);
    for (const auto& [key, attribute] : node.attributes) {
      for (const FunctionName& callee : attribute.functions) total += expanded_size(callee.name, depth + 1);
    }
  }
  return size->second = total;
}

std::shared_ptr<Resource> Library::resource(const std::string& key,
                                            FunctionRef<std::shared_ptr<Resource>()> make) {
  std::shared_ptr<Resource>& resource = state_->resources[key];
  if (!resource) resource = make();
  if (const auto spoiled = state_->spoiled.find(resource); spoiled != state_->spoiled.end())
    throw Error(spoiled->second);
  return resource;
}

void Library::spoil(const std::shared_ptr<Resource>& resource, const Error& why) {
  state_->spoiled.emplace(resource, why);
}

std::string_view advice_on_valueless_variables(const ModelFile& file) {
  return file.checkpoint ? "the checkpoint does not restore it: check that it belongs to this graph"
                         : "pass the weights with --checkpoint PREFIX";
}

const NodeDef* frozen_variable_of(const NodeIndex& index, const NodeDef& node) {
  if (!writes_variable(node) && !has_op(node,
                                        "RefSwitch RefEnter RefIdentity ReadVariableOp ResourceGather "
                                        "ResourceGatherNd VariableShape IsVariableInitialized")) {
    return nullptr;
  }
  const NodeDef* source = index.first_input(node);
  // The bound stops cycles. Real chains are as long as the nesting is deep.
  for (int hops = 0; hops < 4 * kMaxNesting; ++hops) {
    if (!source || !has_op(*source, "RefSwitch Switch RefEnter Enter RefIdentity Identity")) break;
    source = index.first_input(*source);
  }
  return source && source->op == "Const" ? source : nullptr;
}

}  // namespace thaw::tf
