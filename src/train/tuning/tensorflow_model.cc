// A TensorFlow graph as something to fine-tune.

#include "base/error.h"
#include "frontends/tensorflow/files/training_record.h"
#include "frontends/tensorflow/write/graph_def.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "train/tuning/tensorflow_graph.h"

namespace thaw::train::tuning {
namespace {

// A fault inside a loop or a branch is imported as a check that fails.
void expect_no_failed_check(const ir::Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (node->kind() == ir::Kind::Check && node->inputs[0].constant())
      fail("{}", node->op.get<ir::Check>().message);
  }
}

class TunableGraph final : public Tunable {
 public:
  explicit TunableGraph(const FineTuning& what) : model_(what) {}

  std::vector<std::string> outputs() const override { return interface_.default_fetches(); }

  std::vector<std::string> classifying_tensors() const override {
    std::vector<std::string> tensors;
    for (const tf::NodeDef& node : model_.file.graph.nodes) {
      if (tf::has_op(node, "Softmax LogSoftmax ArgMax TopKV2")) tensors.push_back(node.name + ":0");
      if (tf::has_op(node,
                     "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits InTopK InTopKV2") &&
          !node.inputs.empty()) {
        tensors.push_back(node.inputs[0]);
      }
    }
    return tensors;
  }

  TensorSpec describe(const std::string& name) const override { return interface_.describe(name); }

  std::vector<TensorSpec> open_inputs(const std::vector<std::string>& fed,
                                      const std::string& output) const override {
    const tf::NodeIndex& index = model_.importer.index();
    std::vector<tf::Endpoint> feeds;
    for (const std::string& name : fed) feeds.push_back(interface_.find_feed(name));
    const tf::Endpoint fetch = interface_.find_fetch(output);
    const std::vector<const tf::NodeDef*> needed = tf::nodes_between(index, feeds, {&fetch, 1});
    std::vector<TensorSpec> inputs = interface_.inputs_for({output});
    std::erase_if(inputs, [&](const TensorSpec& input) {
      return !std::ranges::binary_search(needed, index.resolve(input.tensor).node);
    });
    return inputs;
  }

  ir::Value lower(const Call& call, const ir::Values& feeds, const std::vector<Tensor>& stored,
                  const ir::Values& weights) override {
    tf::Request request{.is_for_training = true, .weights = stored};
    for (size_t i = 0; i < feeds.size(); ++i)
      request.feeds.push_back({interface_.find_feed(call.inputs[i].name), feeds[i].type()});
    for (const auto& [input, value] : call.settings)
      request.feeds.push_back({interface_.find_feed(input.name), {}, value});
    interface_.complete(request, {call.output});
    const frontend::Lowered imported = model_.importer.import(request);
    if (imported.graph->results.empty()) fail("{} has no value\nname the logits with -o", quote(call.output));
    if (imported.writes_state) {
      unsupported(
          "computing {} changes the model's variables, so it cannot be fine-tuned\n"
          "use a signature, or inputs, for inference",
          quote(call.output));
    }
    expect_no_failed_check(*imported.graph);

    ir::Values arguments = feeds;
    for (size_t i = 0; i < stored.size(); ++i) arguments.push_back(ir::cast(weights[i], stored[i].dtype()));
    return ir::replay(*imported.graph, arguments)[0];
  }

  std::vector<StoredWeight> weights(const Call& /*call*/, const ir::Graph& probe) const override {
    return find_weights(model_, probe);
  }

  std::string recorded_pixel_range(const std::string& input) const override {
    return tf::recorded_pixel_range(model_.importer.index(), interface_.find_feed(input));
  }

  std::string recorded_labels(const std::string& output) const override {
    return tf::recorded_labels(model_.importer.index(), interface_.find_fetch(output));
  }

  void save(const Call& call, const Update& update, const std::string* folder) const override {
    const tf::SavedModel saved = with_weights(model_, call, update);
    if (folder) tf::write_saved_model(saved, *folder);
  }

 private:
  TensorFlowGraph model_;
  const tf::Interface& interface_ = model_.interface;
};

}  // namespace

TensorFlowGraph::TensorFlowGraph(const FineTuning& what)
    : file(tf::load_file(what.path, what.load)),
      linked(tf::link_custom_gradients(file)),
      importer(linked, reference::folding(true)),
      interface(linked, importer.index(), what.load.signature) {
  // The files may change in the hours before the result is saved.
  tf::preload_constants(file.graph);
  if (file.format.starts_with("SavedModel") && file.checkpoint)
    original_files = tf::copy_saved_model_files(file);
  importer.load();
}

std::unique_ptr<Tunable> open_tensorflow_model(const FineTuning& what) {
  return std::make_unique<TunableGraph>(what);
}

}  // namespace thaw::train::tuning
