// A Keras file as something to fine-tune. It says which its weights are, and which of them are frozen.

#include <set>

#include "base/error.h"
#include "frontends/common/declared_graph.h"
#include "frontends/common/names.h"
#include "frontends/keras/files/resaving.h"
#include "frontends/keras/frontend.h"
#include "io/atomic_folder.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "train/tuning/tunable.h"

namespace thaw::train::tuning {
namespace {

class TunableKerasModel final : public Tunable {
 public:
  TunableKerasModel(const FineTuning& what, const Shape& example)
      : files_(what.path, what.load.checkpoint, what.load.allowed_paths),
        graph_(keras::declaration_of(files_.model(), &substitutes_), lowering_mutex_) {
    choose_call(what);
    std::set<const keras::Layer*> seen;
    for (const size_t i : path_.nodes) {
      const keras::Layer& layer = *files_.model().model->network->steps[i].layer;
      if (layer.has_state)
        unsupported("the layer {} is stateful, so it cannot be fine-tuned", quote(layer.name));
      list_weights(layer, layer.name, true, seen);
    }

    item_ = layouts_for(input_, example)[0].item;
    Shape batch = example;
    batch.insert(batch.begin(), kProbeBatch);
    const ir::Type type{DType::F32, batch};
    probe_ = ir::trace({&type, 1}, reference::folding(true), [&](const ir::Values& examples) {
      const Logits found = run(examples[0]);
      notes_ = notes_on(found.head, found.value.dim(1), output_.name);
      return ir::Values{found.value};
    });
  }

  const std::string& output() const override { return output_.name; }
  const ir::Graph& probe() const override { return *probe_; }
  std::vector<std::string> notes() const override { return notes_; }
  const std::vector<StoredWeight>& weights() const override { return weights_; }
  std::string recorded_pixel_range() const override { return ""; }

  ir::Value logits(ir::Value examples, const std::vector<Tensor>& stored,
                   const ir::Values& weights) override {
    substitutes_.clear();
    for (size_t i = 0; i < stored.size(); ++i) substitutes_[stored[i].bytes()] = weights[i];
    return run(examples).value;
  }

  void save(const std::vector<StoredWeight>& trained, const std::vector<Tensor>& values,
            const std::string* folder) const override {
    if (!folder) return;
    keras::NewWeights updates;
    for (size_t i = 0; i < trained.size(); ++i) updates[trained[i].value.bytes()] = values.at(i);
    io::AtomicFolder target(*folder, nullptr, io::AtomicFolder::Refuse::AtCommit);
    files_.write(target.temporary_path(), updates);
    target.commit();
  }

 private:
  void choose_call(const FineTuning& what) {
    if (what.output.empty() && graph_.default_fetches.size() > 1)
      fail("the model has several outputs\nchoose {} with -o",
           frontend::quoted_list(graph_.default_fetches, " or "));
    output_ = graph_.find_fetch(what.output.empty() ? graph_.default_fetches[0] : what.output);
    std::set<std::string> fed;
    for (const auto& [name, value] : what.feeds)
      settings_[*fed.insert(graph_.find_feed(name).tensor).first] = value;
    if (!what.input.empty()) fed.insert((input_ = graph_.describe(what.input)).tensor);
    path_ = graph_.path_between(fed, {output_.name});

    for (const TensorSpec& input : graph_.function.inputs) {
      if (!path_.read.contains(input.tensor) || fed.contains(input.tensor)) continue;
      if (!input_.tensor.empty()) {
        fail(
            "the model needs both {} and {}\nname the one for the examples with --examples, and give the "
            "other a value with -i",
            quote(input_.name), quote(input.name));
      }
      input_ = input;
    }
    if (input_.tensor.empty()) fail("no input is left for the examples\nname one with --examples");
    if (const auto blockers = graph_.blockers_on(path_); !blockers.empty())
      unsupported("{}", blockers[0].message);
  }

  void list_weights(const keras::Layer& layer, const std::string& path, bool is_trainable,
                    std::set<const keras::Layer*>& seen) {
    if (!seen.insert(&layer).second) return;
    is_trainable &= layer.config.flag("trainable", true);
    for (const keras::Weight& weight : layer.weights) {
      const Role role = !weight.is_learned ? Role::Fixed : is_trainable ? Role::Trainable : Role::Frozen;
      if (is_float(weight.value.dtype()))
        weights_.push_back({path + "/" + weight.name, weight.value, true, role, weight.is_learned});
    }
    for (const auto& [attribute, part] : layer.parts)
      list_weights(*part, path + "/" + (attribute.empty() ? part->name : attribute), is_trainable, seen);
  }

  Logits run(ir::Value examples) const {
    const int64_t count = examples.dim(0);
    frontend::TensorValues values;
    for (const auto& [tensor, value] : settings_) values[tensor] = ir::constant(value);
    values[input_.tensor] =
        ir::reshape(examples_as(input_, examples), ir::make_shape({ir::index(count), ir::indices(item_)}));
    return logits_behind(graph_.function.lower(values, path_.nodes, {output_.tensor})[0], count,
                         output_.name);
  }

  keras::ResavableModel files_;
  keras::Substitutes substitutes_;
  std::mutex lowering_mutex_;
  frontend::DeclaredGraph graph_;
  frontend::DeclaredGraph::Path path_;
  TensorSpec input_, output_;
  NamedTensors settings_;
  Shape item_;
  std::vector<StoredWeight> weights_;
  std::vector<std::string> notes_;
  ir::GraphPtr probe_;
};

}  // namespace

std::unique_ptr<Tunable> open_keras_model(const FineTuning& what, const Shape& example) {
  return std::make_unique<TunableKerasModel>(what, example);
}

}  // namespace thaw::train::tuning
