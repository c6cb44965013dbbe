#include "train/loaded_classifier.h"

#include <re2/re2.h>

#include "autodiff/gradient.h"
#include "base/convert.h"
#include "base/error.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "train/tuning/saving.h"

namespace thaw::train {
namespace tuning {
namespace {

std::string names_of(const std::vector<StoredWeight>& weights) {
  std::string names;
  for (const StoredWeight& weight : weights) names += (names.empty() ? "" : ", ") + quote(weight.name);
  return names;
}

std::vector<StoredWeight> matching(const std::vector<StoredWeight>& weights, const std::string& layers) {
  const RE2 pattern(layers, RE2::Quiet);
  if (!pattern.ok()) {
    fail("--layers {} is no regular expression: {}\nwrite .* for any text, and | between alternatives",
         quote(layers), pattern.error());
  }
  std::vector<StoredWeight> chosen = weights;
  std::erase_if(chosen, [&](const StoredWeight& weight) { return !RE2::PartialMatch(weight.name, pattern); });
  if (chosen.empty())
    fail("--layers {} matches no weight\nthe weights are {}", quote(layers), names_of(weights));
  return chosen;
}

class TunedModel final : public LoadedClassifier {
 public:
  TunedModel(const FineTuning& what, const Shape& example)
      : subject_(what, example), notes_(subject_.call().notes) {
    const std::vector<StoredWeight> all = find_weights(subject_);
    if (all.empty()) {
      fail(
          "{} depends on no float weights, so there is nothing to train\n"
          "if the model is quantised, use the one that it was made from",
          quote(subject_.output()));
    }
    weights_ = matching(all, what.layers);
    for (const StoredWeight& weight : all) {
      if (std::ranges::count(weights_, weight.name, &StoredWeight::name) == 0)
        frozen_.push_back(weight.value);
    }
    drop_weights_without_gradient();
  }

  int64_t classes() const override { return subject_.probe().results[0].dim(1); }
  const std::vector<Tensor>& frozen_weights() const override { return frozen_; }
  const std::vector<std::string>& notes() const override { return notes_; }

  std::vector<Weight> initial_weights() const override {
    std::vector<Weight> weights;
    for (const StoredWeight& weight : weights_)
      weights.push_back({weight.name, convert(weight.value, DType::F32).clone()});
    return weights;
  }

  ir::Value logits(const ir::Values& weights, ir::Value examples, const Noise* /*noise*/) const override {
    return subject_.logits(examples, stored(), weights);
  }

  void check_saving() const override { with_weights(subject_, weights_, stored()); }

  void save(const std::vector<Tensor>& weights, const std::string& folder) const override {
    graph_def::write_saved_model(with_weights(subject_, weights_, weights), folder);
  }

 private:
  std::vector<Tensor> stored() const {
    std::vector<Tensor> tensors;
    for (const StoredWeight& weight : weights_) tensors.push_back(weight.value);
    return tensors;
  }

  ir::GraphPtr trace_gradients() const {
    std::vector<ir::Type> types;
    for (const StoredWeight& weight : weights_) types.push_back({DType::F32, weight.value.shape()});
    types.push_back(subject_.probe().params[0].type());
    const ir::GraphPtr loss = ir::trace(types, reference::folding(), [&](const ir::Values& in) {
      return ir::Values{ir::reduce_all(ir::ReduceFn::Sum, ir::exp(logits(in, in.back(), nullptr)))};
    });
    try {
      return ir::trace(types, reference::folding(), [&](const ir::Values& in) {
        return autodiff::differentiate(*loss, in, weights_.size()).gradients;
      });
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::Unsupported) throw;
      unsupported("{}\ntrain only the layers after it, with --layers", error.what());
    }
  }

  // Rounding or a StopGradient may lie between a weight and the logits.
  void drop_weights_without_gradient() {
    const ir::GraphPtr gradients = trace_gradients();
    std::vector<StoredWeight> reached, cut_off;
    for (size_t i = 0; i < weights_.size(); ++i) {
      const ir::Node& node = *gradients->results[i].node;
      const ir::Value source = node.kind() == ir::Kind::Broadcast ? node.inputs[0] : node.result();
      (source.constant() ? cut_off : reached).push_back(weights_[i]);
    }
    const std::string problem =
        fmt::format("rounding or a StopGradient keeps any gradient from {}", names_of(cut_off));
    if (reached.empty()) fail("there is nothing to train: {}", problem);
    if (!cut_off.empty()) notes_.push_back(problem);
    weights_ = std::move(reached);
  }

  mutable Subject subject_;  // Its importer caches.
  std::vector<std::string> notes_;
  std::vector<StoredWeight> weights_;
  std::vector<Tensor> frozen_;
};

}  // namespace
}  // namespace tuning

std::unique_ptr<LoadedClassifier> load_classifier(const FineTuning& what, const Shape& example) {
  return std::make_unique<tuning::TunedModel>(what, example);
}

}  // namespace thaw::train
