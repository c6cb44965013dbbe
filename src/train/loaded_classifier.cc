#include "train/loaded_classifier.h"

#include <re2/re2.h>

#include "autodiff/gradient.h"
#include "base/convert.h"
#include "base/error.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "session/pixel_range.h"
#include "train/checkpoint.h"
#include "train/tuning/saving.h"

namespace thaw::train {
namespace tuning {
namespace {

std::string names_of(const std::vector<StoredWeight>& weights) {
  std::string names;
  for (const StoredWeight& weight : weights) names += (names.empty() ? "" : ", ") + quote(weight.name);
  return names;
}

std::vector<StoredWeight> filtered(std::vector<StoredWeight> weights,
                                   FunctionRef<bool(const StoredWeight&)> keep) {
  std::erase_if(weights, [&](const StoredWeight& weight) { return !keep(weight); });
  return weights;
}

class TunedModel final : public LoadedClassifier {
 public:
  TunedModel(const FineTuning& what, const Shape& example)
      : what_(what),
        layers_(what.layers, RE2::Quiet),
        subject_(what, example),
        notes_(subject_.call().notes),
        all_(find_weights(subject_)),
        weights_(resumed_weights()) {
    if (!layers_.ok()) {
      fail("--layers {} is no regular expression: {}\nwrite .* for any text, and | between alternatives",
           quote(what.layers), layers_.error());
    }
    if (weights_.empty()) {
      weights_ = chosen_weights();
      drop_weights_without_gradient();
    } else {
      trace_gradients();
    }
  }

  int64_t classes() const override { return subject_.probe().results[0].dim(1); }
  const std::vector<std::string>& notes() const override { return notes_; }

  std::string recorded_pixel_range() const override {
    return tf::recorded_pixel_range(subject_.importer().index(),
                                    subject_.interface().find_feed(subject_.call().examples.name));
  }

  std::string evident_pixel_range() const override {
    return session::evident_pixel_range(subject_.probe(), subject_.probe().params[0]);
  }

  std::string identity() const override {
    std::vector<Weight> weights;
    for (const StoredWeight& weight : all_) {
      // Whether an op reads a scalar setting may change with the release.
      const bool is_setting = !weight.is_variable && weight.role == Role::Fixed && weight.value.rank() == 0;
      if (!is_setting) weights.push_back({weight.name, weight.value});
    }
    std::ranges::stable_sort(weights, {}, &Weight::name);
    return fmt::format("the model with fingerprint {}{}", fingerprint_with({}, weights),
                       what_.layers.empty() ? "" : ", and --layers " + what_.layers);
  }

  // Only the plain tensors counted as weights then, and all were trained unless --layers left them out.
  std::string identity_in_version_1() const override {
    std::vector<Tensor> left_out;
    for (const StoredWeight& weight : all_) {
      if (weight.is_plain && !RE2::PartialMatch(weight.name, layers_)) left_out.push_back(weight.value);
    }
    return "the model and layers with fingerprint " + fingerprint_with(left_out, initial_weights());
  }

  std::vector<Weight> initial_weights() const override {
    std::vector<Weight> weights;
    for (const StoredWeight& weight : weights_)
      weights.push_back({weight.name, convert(weight.value, DType::F32).clone()});
    return weights;
  }

  ir::Value logits(const ir::Values& weights, ir::Value examples, const Noise* /*noise*/) const override {
    return subject_.logits(examples, stored(), weights);
  }

  void check_saving() const override { with_weights(subject_, all_, weights_, stored()); }

  void save(const std::vector<Tensor>& weights, const std::string& folder) const override {
    tf::write_saved_model(with_weights(subject_, all_, weights_, weights), folder);
  }

 private:
  // None, unless the model has them all.
  std::vector<StoredWeight> resumed_weights() const {
    const std::vector<StoredWeight> found = filtered(all_, [&](const StoredWeight& weight) {
      return (weight.role != Role::Fixed || weight.is_plain) &&
             std::ranges::count(what_.resumed_weights, weight.name) > 0;
    });
    return found.size() == what_.resumed_weights.size() ? found : std::vector<StoredWeight>();
  }

  std::vector<StoredWeight> chosen_weights() const {
    const auto learned =
        filtered(all_, [](const StoredWeight& weight) { return weight.role != Role::Fixed; });
    if (learned.empty()) {
      fail(
          "{} depends on no float weights, so there is nothing to train\n"
          "if the model is quantised, use the one that it was made from",
          quote(subject_.output()));
    }
    std::vector<StoredWeight> chosen = filtered(learned, [&](const StoredWeight& weight) {
      return what_.layers.empty() ? weight.role == Role::Trainable : RE2::PartialMatch(weight.name, layers_);
    });
    if (!chosen.empty()) return chosen;
    if (what_.layers.empty())
      fail("the file marks no weight as trainable\nchoose with --layers among {}", names_of(learned));
    fail("--layers {} matches no weight\nthe weights are {}", quote(what_.layers), names_of(learned));
  }

  std::string fingerprint_with(std::vector<Tensor> parts, const std::vector<Weight>& weights) const {
    parts.push_back(Tensor::vector<std::string>({what_.load.signature, what_.input, what_.output}));
    for (const auto& [name, value] : weights) parts.insert(parts.end(), {Tensor::scalar(name), value});
    for (const auto& [name, value] : what_.feeds) parts.insert(parts.end(), {Tensor::scalar(name), value});
    return fingerprint(parts);
  }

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

  FineTuning what_;
  RE2 layers_;
  mutable Subject subject_;  // Its importer caches.
  std::vector<std::string> notes_;
  std::vector<StoredWeight> all_;
  std::vector<StoredWeight> weights_;  // Those that are trained.
};

}  // namespace
}  // namespace tuning

std::unique_ptr<LoadedClassifier> load_classifier(const FineTuning& what, const Shape& example) {
  return std::make_unique<tuning::TunedModel>(what, example);
}

}  // namespace thaw::train
