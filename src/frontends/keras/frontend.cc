#include "frontends/keras/frontend.h"

#include <algorithm>
#include <set>

#include "frontends/keras/files/model_files.h"
#include "frontends/keras/files/weights.h"
#include "frontends/keras/layers/wrappers.h"

namespace thaw::keras {
namespace {

// A shared layer's weights count at its first call.
frontend::DeclaredNode node_for(const Step& step, bool is_first_call) {
  const Layer& layer = *step.layer;
  frontend::DeclaredNode node{{step.name, layer.class_name, step.inputs}};
  for (const auto& output : step.outputs) node.outputs.push_back(output.second);
  node.refusal = layer.refusal;
  if (!is_first_call) return node;
  for_each_weight(layer, [&](const Layer&, const Weight& weight) {
    node.parameter_count += std::max<int64_t>(weight.value.size(), 0);
  });

  return node;
}

// A layer of half precision computes in float32, but its results are of the type that Keras gives.
Value in_declared_type(Value x, const Network& network, const std::string& tensor) {
  const auto step = std::ranges::find(network.steps, tensor, &Step::name);
  if (step == network.steps.end() || x.dtype() != DType::F32) return x;
  const std::optional<DType> declared = step->layer->config.float_type();
  const bool is_half =
      (declared == DType::F16 || declared == DType::BF16) && !step->layer->class_name.ends_with("OpLambda");
  return is_half ? ir::cast(x, *declared) : x;
}

class KerasModel final : public frontend::DeclaredModel {
 public:
  KerasModel(const std::string& path, const LoadOptions& options, std::span<const std::string> parts = {})
      : DeclaredModel(path, options, "keras") {
    for (const std::string& part : parts) add_part(part);
    if (!options.checkpoint.empty()) add_checkpoint(options.checkpoint);
    StoredModel stored = read_model(path, options.checkpoint, options.allowed_paths);
    format_ = stored.format;
    declare(declaration_of(std::move(stored)));
  }
};

}  // namespace

bool is_model(const std::string& path) {
  return io::stamp_of(path) ? is_keras_file(io::Bytes::of_file(path).view())
                            : UnpackedArchive::at(path).has_value();
}

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options) {
  const std::optional<UnpackedArchive> unpacked = UnpackedArchive::at(path);
  if (!unpacked) return std::make_unique<KerasModel>(path, options);
  return std::make_unique<KerasModel>(unpacked->folder + "/" + unpacked->entries[0], options,
                                      std::span(unpacked->entries).subspan(1));
}

frontend::DeclaredFunction declaration_of(StoredModel stored, const Substitutes* substitutes) {
  const Network& network = *stored.model->network;
  frontend::DeclaredFunction function{.inputs = network.inputs, .outputs = network.outputs};
  for (TensorSpec& input : function.inputs) {
    input.dtype = input.dtype.value_or(DType::F32);
    // Keras records the size of the first batch that it saw, but only a stateful model insists on it.
    if (input.shape && !input.shape->empty() && !stored.model->has_state) input.shape->front() = kUnknown;
  }
  std::set<const Layer*> called;
  for (const Step& step : network.steps)
    function.nodes.push_back(node_for(step, called.insert(step.layer.get()).second));

  function.lower = [stored = std::move(stored), substitutes, ops = std::make_shared<tf::SingleOps>()](
                       const frontend::TensorValues& fed, const std::vector<size_t>& steps,
                       const std::vector<std::string>& fetches) {
    const Network& network = *stored.model->network;
    Context context{stored.writer, *ops, substitutes};
    Tensors tensors(fed.begin(), fed.end());
    for (const size_t i : steps) run_step(context, network.steps[i], tensors);
    Values results;
    for (const std::string& name : fetches)
      results.push_back(in_declared_type(tensors.at(name).tensor(), network, name));
    return results;
  };
  return function;
}

}  // namespace thaw::keras
