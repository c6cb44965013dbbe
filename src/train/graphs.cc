#include "train/graphs.h"

#include "autodiff/gradient.h"
#include "base/error.h"
#include "ir/build.h"
#include "ir/composites.h"
#include "passes/passes.h"
#include "reference/interpreter.h"
#include "train/optimizer.h"

namespace thaw::train {
namespace {

ir::OriginScope named(const std::string& name, const std::string& op) {
  return ir::OriginScope(std::make_shared<ir::Origin>(ir::Origin{name, op}));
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

ir::Value scaled_examples(ir::Value examples, PixelScale pixels) {
  if (examples.dtype() == DType::F32) return examples;
  const ir::OriginScope origin = named("input", "scale");
  const ir::Value scaled = ir::cast(examples, DType::F32) / pixels.divisor;
  return pixels.offset == 0 ? scaled : scaled + pixels.offset;
}

// Padding matches no class, so it adds nothing to a sum or to a gradient.
ir::Value loss_sum(ir::Value logits, ir::Value labels) {
  using namespace ir;
  const OriginScope origin = named("loss", "loss");
  const Value is_label = equal(expand_dims(labels, 1), cast(iota(size_of(logits, 1)), DType::I32));
  return -reduce_all(ReduceFn::Sum, where(is_label, log_softmax(logits), 0.0));
}

ir::Value correct_count(ir::Value logits, ir::Value labels) {
  using namespace ir;
  const OriginScope origin = named("accuracy", "accuracy");
  const Value guesses = cast(ir::apply(ArgReduce{.largest = true, .axis = 1}, {logits}), DType::I32);
  return reduce_all(ReduceFn::Sum, cast(equal(guesses, labels), DType::F32));
}

// The start of the next state. This is Kahan's summation, since a plain float32 sum loses digits with every
// step, and stops counting at 2^24.
ir::Values add_to_sums(const ir::Values& state, ir::Value loss, ir::Value correct) {
  ir::Values next(kFirstWeight);
  const auto add = [&](StatePart sum, StatePart excess, ir::Value term) {
    const ir::Value corrected = term - state[excess];
    next[sum] = state[sum] + corrected;
    next[excess] = (next[sum] - state[sum]) - corrected;
  };
  add(kLossSum, kLossExcess, loss);
  add(kCorrectCount, kCorrectExcess, correct);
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
ir::Values gradients_and_sums(const Classifier& classifier, const ir::Values& weights,
                              const ir::Value* inputs, int64_t first_example, PixelScale pixels) {
  ir::Values arguments = weights;
  arguments.insert(arguments.end(), inputs, inputs + StepInputs::kStepSize);
  std::vector<ir::Type> types;
  for (const ir::Value argument : arguments) types.push_back(argument.type());

  const ir::GraphPtr forward =
      ir::trace(types, reference::folding(), [&](const ir::Values& all) -> ir::Values {
        const auto batch = all.begin() + std::ssize(weights);
        const Noise noise{batch[StepInputs::kDropoutKey],
                          ir::scalar(DType::U32, static_cast<double>(first_example))};
        const ir::Value logits = classifier.logits(
            {all.begin(), batch}, scaled_examples(batch[StepInputs::kExamples], pixels), &noise);
        const ir::Value loss = loss_sum(logits, batch[StepInputs::kLabels]);
        const ir::OriginScope origin = named("loss", "loss");
        return {loss * batch[StepInputs::kInverseCount], loss,
                correct_count(logits, batch[StepInputs::kLabels])};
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
  return {batches.inputs, batches.labels, Tensor::scalar<uint32_t>(0), Tensor::scalar(0.0F),
          Tensor::scalar(0.0F)};
}

ir::GraphPtr training_graph(const Classifier& classifier, const std::vector<Tensor>& state,
                            const Batches& batches, PixelScale pixels, const OptimizerOptions& optimizer,
                            Ranks ranks) {
  const size_t stride = 1 + slot_names(optimizer).size();
  return optimized_trace(state, StepInputs::allocate(batches), [&](const ir::Values& params) {
    const ir::Value* inputs = &params[state.size()];
    ir::Values weights;
    for (size_t part = kFirstWeight; part < state.size(); part += stride) weights.push_back(params[part]);
    const ir::Values found =
        all_reduce(gradients_and_sums(classifier, weights, inputs, batches.share_start(), pixels), ranks);

    const ir::OriginScope origin = named("update", name_of(optimizer.kind));
    ir::Values next = add_to_sums(params, found[weights.size()], found.back());
    for (size_t i = 0; i < weights.size(); ++i) {
      const ir::Values updated =
          update(optimizer, {&params[next.size()], stride}, found[i], inputs[StepInputs::kStepSize]);
      next.insert(next.end(), updated.begin(), updated.end());
    }
    return next;
  });
}

ir::GraphPtr scoring_graph(const Classifier& classifier, const std::vector<Tensor>& state,
                           const Batches& batches, PixelScale pixels) {
  return optimized_trace(state, {batches.inputs, batches.labels}, [&](const ir::Values& params) {
    const ir::Value examples = params[state.size()], labels = params.back();
    const ir::Values weights(params.begin() + kFirstWeight, params.end() - 2);
    const ir::Value logits = classifier.logits(weights, scaled_examples(examples, pixels), nullptr);
    ir::Values next = add_to_sums(params, loss_sum(logits, labels), correct_count(logits, labels));
    next.insert(next.end(), weights.begin(), weights.end());
    return next;
  });
}

}  // namespace thaw::train
