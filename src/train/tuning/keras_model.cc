// A Keras file as something to fine-tune. It says which its weights are, and which of them are frozen.

#include <set>

#include "base/error.h"
#include "frontends/common/declared_graph.h"
#include "frontends/keras/files/resaving.h"
#include "frontends/keras/frontend.h"
#include "io/atomic_folder.h"
#include "ir/build.h"
#include "train/tuning/tunable.h"

namespace thaw::train::tuning {
namespace {

void list_weights(const keras::Layer& layer, const std::string& path, bool is_trainable,
                  std::set<const keras::Layer*>& seen, std::vector<StoredWeight>& weights) {
  if (!seen.insert(&layer).second) return;
  is_trainable &= layer.config.flag("trainable", true);
  for (const keras::Weight& weight : layer.weights) {
    const Role role = !weight.is_learned ? Role::Fixed : is_trainable ? Role::Trainable : Role::Frozen;
    if (is_float(weight.value.dtype()))
      weights.push_back({path + "/" + weight.name, weight.value, true, role, weight.is_learned});
  }
  for (const auto& [attribute, part] : layer.parts)
    list_weights(*part, path + "/" + (attribute.empty() ? part->name : attribute), is_trainable, seen,
                 weights);
}

class TunableKerasModel final : public Tunable {
 public:
  explicit TunableKerasModel(const FineTuning& what)
      : files_(what.path, what.load.checkpoint, what.load.allowed_paths),
        graph_(keras::declaration_of(files_.model(), &substitutes_), lowering_mutex_) {}

  std::vector<std::string> outputs() const override { return graph_.default_fetches; }
  TensorSpec describe(const std::string& name) const override { return graph_.describe(name); }

  std::vector<TensorSpec> open_inputs(const std::vector<std::string>& fed,
                                      const std::string& output) const override {
    std::set<std::string> tensors;
    for (const std::string& name : fed) tensors.insert(graph_.find_feed(name).tensor);
    const frontend::DeclaredGraph::Path path = graph_.path_between(tensors, {output});
    std::vector<TensorSpec> inputs = graph_.function.inputs;
    std::erase_if(inputs, [&](const TensorSpec& input) {
      return !path.read.contains(input.tensor) || tensors.contains(input.tensor);
    });
    return inputs;
  }

  ir::Value lower(const Call& call, const ir::Values& feeds, const std::vector<Tensor>& stored,
                  const ir::Values& weights) override {
    const frontend::DeclaredGraph::Path path = path_of(call);
    if (const auto blockers = graph_.blockers_on(path); !blockers.empty())
      unsupported("{}", blockers[0].message);
    for (const size_t step : path.nodes) {
      if (layer_at(step).has_state)
        unsupported("the layer {} is stateful, so it cannot be fine-tuned", quote(layer_at(step).name));
    }
    substitutes_.clear();
    for (size_t i = 0; i < stored.size(); ++i) substitutes_[stored[i].bytes()] = weights[i];
    frontend::TensorValues values;
    for (const auto& [input, value] : call.settings) values[input.tensor] = ir::constant(value);
    for (size_t i = 0; i < feeds.size(); ++i) values[call.inputs[i].tensor] = feeds[i];
    return graph_.function.lower(values, path.nodes, {graph_.find_fetch(call.output).tensor})[0];
  }

  std::vector<StoredWeight> weights(const Call& call, const ir::Graph& /*probe*/) const override {
    std::vector<StoredWeight> found;
    std::set<const keras::Layer*> seen;
    for (const size_t step : path_of(call).nodes)
      list_weights(layer_at(step), layer_at(step).name, true, seen, found);
    return found;
  }

  void save(const Call& /*call*/, const Update& update, const std::string* folder) const override {
    if (!folder) return;
    keras::NewWeights weights;
    for (size_t i = 0; i < update.trained.size(); ++i)
      weights[update.trained[i].value.bytes()] = update.values.at(i);
    io::AtomicFolder target(*folder, nullptr, io::AtomicFolder::Refuse::AtCommit);
    files_.write(target.temporary_path(), weights);
    target.commit();
  }

 private:
  const keras::Layer& layer_at(size_t step) const {
    return *files_.model().model->network->steps[step].layer;
  }

  frontend::DeclaredGraph::Path path_of(const Call& call) const {
    std::set<std::string> fed;
    for (const TensorSpec& input : call.inputs) fed.insert(input.tensor);
    for (const auto& [input, value] : call.settings) fed.insert(input.tensor);
    return graph_.path_between(fed, {call.output});
  }

  keras::ResavableModel files_;
  keras::Substitutes substitutes_;
  std::mutex lowering_mutex_;
  frontend::DeclaredGraph graph_;
};

}  // namespace

std::unique_ptr<Tunable> open_keras_model(const FineTuning& what) {
  return std::make_unique<TunableKerasModel>(what);
}

}  // namespace thaw::train::tuning
