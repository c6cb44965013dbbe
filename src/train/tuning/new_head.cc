#include "train/tuning/new_head.h"

#include "base/convert.h"
#include "base/error.h"
#include "frontends/tensorflow/from_core/model.h"
#include "ir/build.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "train/random.h"

namespace thaw::train::tuning {
namespace {

// What was a logit stays one, and so does a class's number. Anything else becomes probabilities.
ir::Value exit_value(const Subject::Exit& exit, ir::Value scores, Loss loss) {
  if (is_integer(exit.dtype) && loss == Loss::CrossEntropy)
    return ir::cast(ir::apply(ir::ArgReduce{.largest = true, .axis = 1}, {scores}), exit.dtype);
  return exit.ending == Ending::Scores ? scores : activated(loss, scores);
}

}  // namespace

NewHead::NewHead(int64_t features, int64_t width, uint64_t seed, const std::vector<StoredWeight>& body)
    : kernel_shape_{features, width}, seed_(seed) {
  const auto has_the_name = [&](const StoredWeight& weight) { return weight.name.starts_with(name_ + "/"); };
  while (std::ranges::any_of(body, has_the_name)) name_ += '_';
}

std::vector<Weight> NewHead::initial_weights() const {
  Random random(seed_, Random::Purpose::Weights, 0);
  return {{name_ + "/kernel", glorot_uniform(kernel_shape_, random)},
          {name_ + "/bias", Tensor::zeros(DType::F32, {kernel_shape_[1]})}};
}

ir::Value NewHead::scores(const ir::Values& weights, const ir::Values& features,
                          const Noise* /*noise*/) const {
  const ir::OriginScope origin(std::make_shared<ir::Origin>(ir::Origin{name_, "dense"}));
  return ir::matmul(features[0], weights[0]) + weights[1];
}

tf::SavedModel NewHead::joined(const Subject& subject, const Update& update, const Dataset& data) const {
  tf::CoreModel model;
  for (const TensorSpec& input : subject.chosen().call.inputs) {
    const bool takes_pictures = data.inputs.size() == 1 || data.inputs[model.inputs.size()].is_pixels;
    model.inputs.push_back({input.name, takes_pictures && is_float(*input.dtype) ? data.pixel_range : ""});
    if (subject.chosen().call.inputs.size() == 1) model.inputs.back().columns = data.column_names;
  }

  // All that was learned stays a variable, so that the result can be tuned further.
  std::vector<Tensor> stored;
  for (const StoredWeight& weight : update.all) {
    if (weight.role == Role::Fixed) continue;
    const auto trained = std::ranges::find(update.trained, weight.value.bytes(),
                                           [](const StoredWeight& one) { return one.value.bytes(); });
    const bool was_trained = trained != update.trained.end();
    stored.push_back(weight.value);
    model.variables.push_back(
        {weight.name,
         was_trained ? update.values.at(trained - update.trained.begin()) : convert(weight.value, DType::F32),
         was_trained || weight.role == Role::Trainable});
  }
  const ir::GraphPtr body = subject.open_graph(stored);
  std::vector<ir::Type> types;
  for (const ir::Value param : body->params) types.push_back(param.type());
  for (size_t i = update.trained.size(); const Weight& weight : initial_weights()) {
    model.variables.push_back({weight.name, update.values.at(i++)});
    types.push_back(ir::type_of(weight.value));
  }

  const std::vector<Subject::Exit> exits = subject.exits();
  const ir::GraphPtr whole = ir::trace(types, reference::folding(), [&](const ir::Values& params) {
    const auto own = params.begin() + std::ssize(body->params);
    const ir::Value raw = scores({own, params.end()}, ir::replay(*body, {params.begin(), own}), nullptr);
    ir::Values results;
    for (const Subject::Exit& exit : exits) {
      results.push_back(exit_value(exit, raw, data.loss));
      model.outputs.push_back(
          {exit.name, results.back().rank() == 2 ? data.class_names : std::vector<std::string>()});
    }
    return results;
  });
  model.graph = passes::simplify(*whole, reference::folding());
  try {
    return tf::saved_model_of(model);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::Unsupported) throw;
    unsupported("{}\nfeed a later tensor with --examples, or keep the model's own head", error.what());
  }
}

}  // namespace thaw::train::tuning
