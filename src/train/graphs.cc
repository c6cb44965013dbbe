#include "train/graphs.h"

#include "autodiff/gradient.h"
#include "base/error.h"
#include "ir/build.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "train/dataset/pixels.h"
#include "train/optimizer.h"

namespace thaw::train {
namespace {

ir::OriginScope named(const std::string& name, const std::string& op) {
  return ir::OriginScope(std::make_shared<ir::Origin>(ir::Origin{name, op}));
}

// The sums of the loss and of the metric. `batch` is as Batches::tensors() has it.
Measures batch_sums(const Trainable& model, const ir::Values& weights, std::span<const ir::Value> batch,
                    const Dataset& data, const Noise* noise, const std::vector<float>& class_weights) {
  using namespace ir;
  const Value scores = model.scores(weights, scaled_inputs(batch, data), noise);
  const OriginScope origin = named("loss", "loss");
  const Value labels = batch[data.inputs.size()], presence = batch.back();
  Measures each = measure(data.loss, scores, labels);
  if (!class_weights.empty()) {
    const Value classes = labels.rank() == 1 ? labels : cast(flatten(labels) > 0.5, DType::I32);
    each.loss = each.loss * gather(constant(Tensor::vector(class_weights)), classes);
  }
  return {reduce_all(ReduceFn::Sum, each.loss * presence), reduce_all(ReduceFn::Sum, each.metric * presence)};
}

// The start of the next state. This is Kahan's summation, since a plain float32 sum loses digits with every
// step, and stops counting at 2^24.
ir::Values add_to_sums(const ir::Values& state, Measures terms) {
  ir::Values next(kFirstWeight);
  const auto add = [&](StatePart sum, StatePart excess, ir::Value term) {
    const ir::Value corrected = term - state[excess];
    next[sum] = state[sum] + corrected;
    next[excess] = (next[sum] - state[sum]) - corrected;
  };
  add(kLossSum, kLossExcess, terms.loss);
  add(kMetricSum, kMetricExcess, terms.metric);
  return next;
}

// One message carries them all, and the results are views of it.
std::vector<Tensor> sum_over_ranks(std::span<const Tensor> parts, Ranks ranks) {
  constexpr int64_t kCacheLine = 64 / sizeof(float);
  int64_t total = 0;
  for (const Tensor& part : parts) total += round_up(part.size(), kCacheLine);
  Tensor message(DType::F32, {total});
  std::vector<Tensor> sums;
  float* next = message.data<float>();
  for (const Tensor& part : parts) {
    sums.emplace_back(DType::F32, part.shape(), std::shared_ptr<void>(message.storage(), next));
    next = std::copy_n(part.data<float>(), part.size(), next);
    next = std::fill_n(next, round_up(part.size(), kCacheLine) - part.size(), 0.0F);
  }
  ranks.sum(message.values<float>());
  return sums;
}

ir::Values all_reduce(const ir::Values& parts, Ranks ranks) {
  if (ranks.size() == 1) return parts;
  const ir::OriginScope origin = named("all_reduce", "all_reduce");
  const ir::Host op{
      .id = "all_reduce",
      .infer = [](std::span<const ir::Type> types) { return std::vector(types.begin(), types.end()); },
      .run = [ranks](std::span<const Tensor> tensors) { return sum_over_ranks(tensors, ranks); },
      .effect = ir::Host::Effect::Writes};
  return ir::emit(op, parts);
}

// The gradients of the batch's mean loss, followed by the two sums.
ir::Values gradients_and_sums(const Trainable& model, const ir::Values& weights,
                              std::span<const ir::Value> inputs, int64_t first_example, const Dataset& data,
                              const TrainOptions& options) {
  ir::Values arguments = weights;
  arguments.insert(arguments.end(), inputs.begin(), inputs.end());
  std::vector<ir::Type> types;
  for (const ir::Value argument : arguments) types.push_back(argument.type());

  const ir::GraphPtr forward =
      ir::trace(types, reference::folding(), [&](const ir::Values& all) -> ir::Values {
        const auto step = std::span(all).subspan(weights.size());
        const Noise noise{step[StepInputs::kDropoutKey],
                          ir::scalar(DType::U32, static_cast<double>(first_example))};
        const Measures sums =
            batch_sums(model, {all.begin(), all.begin() + std::ssize(weights)},
                       step.subspan(StepInputs::kBatch), data, &noise, options.class_weights);
        const ir::OriginScope origin = named("loss", "loss");
        return {sums.loss * step[StepInputs::kInverseCount], sums.loss, sums.metric};
      });
  auto [results, gradients] = autodiff::differentiate(*forward, arguments, weights.size());
  gradients.insert(gradients.end(), results.begin() + 1, results.end());
  return gradients;
}

}  // namespace

std::vector<Weight> initial_state(std::vector<Weight> weights, const std::vector<std::string>& slots) {
  std::vector<Weight> state;
  for (const char* name : {"loss_sum", "correct_count", "loss_excess", "correct_excess"})
    state.push_back({name, Tensor::scalar(0.0F)});
  for (Weight& weight : weights) {
    const Shape shape = weight.value.shape();
    state.push_back({"weight/" + weight.name, std::move(weight.value)});
    for (const std::string& slot : slots)
      state.push_back({fmt::format("{}/{}", slot, weight.name), Tensor::zeros(DType::F32, shape)});
  }
  return state;
}

std::vector<Tensor> StepInputs::allocate(const Batches& batches) {
  std::vector<Tensor> inputs = batches.tensors();
  inputs.insert(inputs.begin(), {Tensor::scalar<uint32_t>(0), Tensor::scalar(0.0F), Tensor::scalar(0.0F),
                                 Tensor::scalar(0.0F)});
  return inputs;
}

ir::GraphPtr optimized_trace(const std::vector<Tensor>& state, const std::vector<Tensor>& inputs,
                             ir::Body body) {
  std::vector<ir::Type> types;
  for (const auto* tensors : {&state, &inputs}) {
    for (const Tensor& tensor : *tensors) types.push_back(ir::type_of(tensor));
  }
  const ir::Folding folding = reference::folding();
  return passes::specialize(*passes::simplify(*ir::trace(types, folding, body), folding), types, folding);
}

ir::GraphPtr training_graph(const Trainable& model, const std::vector<Tensor>& state, const Batches& batches,
                            const Dataset& data, const TrainOptions& options, Ranks ranks) {
  const OptimizerOptions& optimizer = options.optimizer;
  const size_t stride = 1 + slot_names(optimizer).size();
  return optimized_trace(state, StepInputs::allocate(batches), [&](const ir::Values& params) {
    const auto inputs = std::span(params).subspan(state.size());
    ir::Values weights;
    for (size_t part = kFirstWeight; part < state.size(); part += stride) weights.push_back(params[part]);
    const ir::Values found =
        all_reduce(gradients_and_sums(model, weights, inputs, batches.share_start(), data, options), ranks);

    const ir::OriginScope origin = named("update", name_of(optimizer.kind));
    ir::Values next = add_to_sums(params, {found[weights.size()], found.back()});
    for (size_t i = 0; i < weights.size(); ++i) {
      const ir::Values updated = update(optimizer, {&params[next.size()], stride}, found[i],
                                        {inputs[StepInputs::kStepSize], inputs[StepInputs::kDecay]});
      next.insert(next.end(), updated.begin(), updated.end());
    }
    return next;
  });
}

ir::GraphPtr scoring_graph(const Trainable& model, const std::vector<Tensor>& state, const Batches& batches,
                           const Dataset& data) {
  return optimized_trace(state, batches.tensors(), [&](const ir::Values& params) {
    const ir::Values weights(params.begin() + kFirstWeight, params.begin() + std::ssize(state));
    ir::Values next = add_to_sums(
        params, batch_sums(model, weights, std::span(params).subspan(state.size()), data, nullptr, {}));
    next.insert(next.end(), weights.begin(), weights.end());
    return next;
  });
}

}  // namespace thaw::train
