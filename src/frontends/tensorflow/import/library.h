#pragma once

// What all imports of one model share.

#include <map>
#include <memory>
#include <unordered_set>

#include "frontends/tensorflow/files/model_file.h"
#include "frontends/tensorflow/import/lowering.h"
#include "frontends/tensorflow/import/outline.h"

namespace thaw::tf {

// A function of the graph, with its attribute placeholders filled in.
class Function {
 public:
  Function(const ModelFile& file, const FunctionDef& def, const Attributes* attributes);

  const FunctionDef& def() const { return def_; }

  // Its feeds are the arguments. Its results are the wanted outputs, then the nodes that always run.
  const Outline& outline(const std::vector<bool>& wanted);

 private:
  Endpoint output(int position) const;

  const FunctionDef& def_;
  std::vector<NodeDef> filled_nodes_;  // Empty if there is no placeholder.
  std::vector<NodeDef> arguments_;
  NodeIndex index_;
  std::map<std::vector<bool>, Outline> outlines_;
};

// The variables, tables and random streams of a model.
struct ModelState {
  std::map<std::string, std::shared_ptr<Resource>> resources;
  std::map<std::shared_ptr<Resource>, Error> spoiled;
  int generation = 0;
};

class Library {
 public:
  explicit Library(const ModelFile& file, std::shared_ptr<ModelState> state = std::make_shared<ModelState>());

  const ModelFile& file() const { return file_; }
  const NodeIndex& index() const { return index_; }

  bool has_function(std::string_view name) const { return file_.graph.functions.contains(name); }
  Function& function(std::string_view name, const Attributes* attributes);

  // How many nodes a call of the function comes to once all calls are inlined, or roughly so.
  double expanded_size(std::string_view name, int depth = 0);

  // Made on first use. Throws if the resource was spoiled.
  std::shared_ptr<Resource> resource(const std::string& key, FunctionRef<std::shared_ptr<Resource>()> make);

  const std::shared_ptr<ModelState>& state() const { return state_; }

  // Records that loading the model could not give the resource its contents.
  void spoil(const std::shared_ptr<Resource>& resource, const Error& why);

  // Whether the node is a constant that the graph assigns to, because it was a variable before freezing.
  bool was_variable(const NodeDef& node) const { return frozen_variables_.contains(&node); }

 private:
  const ModelFile& file_;
  NodeIndex index_;
  std::map<std::pair<const FunctionDef*, const Attributes*>, std::unique_ptr<Function>> functions_;
  std::map<const FunctionDef*, double> expanded_sizes_;
  std::shared_ptr<ModelState> state_;
  std::unordered_set<const NodeDef*> frozen_variables_;
};

// The second line of a message about a variable that has no value.
std::string_view advice_on_valueless_variables(const ModelFile& file);

// The constant that freezing left where the node expects a variable, or null.
const NodeDef* frozen_variable_of(const NodeIndex& index, const NodeDef& node);

}  // namespace thaw::tf
