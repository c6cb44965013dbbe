#include "train/loaded_model.h"

#include <re2/re2.h>

#include <set>

#include "autodiff/gradient.h"
#include "base/convert.h"
#include "base/error.h"
#include "data/labels.h"
#include "ir/build.h"
#include "reference/interpreter.h"
#include "session/pixel_range.h"
#include "train/checkpoint.h"
#include "train/tuning/new_head.h"
#include "train/tuning/uses.h"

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

// A Keras model lists its weights by layer, with those of the last one, which a new head leaves out.
std::vector<StoredWeight> weights_of(const Subject& subject, bool has_new_head) {
  const ir::Graph& probe = *subject.chosen().probe;
  std::set<const std::byte*> used;
  for (const Use& use : has_new_head ? find_uses(probe) : std::vector<Use>()) used.insert(use.tensor.bytes());
  return filtered(subject.model().weights(subject.chosen().call, probe), [&](const StoredWeight& weight) {
    return !has_new_head || used.contains(weight.value.bytes());
  });
}

class TunedModel final : public LoadedModel {
 public:
  TunedModel(const FineTuning& what, const Dataset& data)
      : what_(what),
        layers_(what.layers, RE2::Quiet),
        subject_(what, data),
        notes_(subject_.chosen().reading.notes),
        all_(weights_of(subject_, what.new_head)),
        weights_(resumed_weights()),
        picture_(data.has_pixels()
                     ? std::ranges::find_if(data.inputs, &InputType::is_pixels) - data.inputs.begin()
                     : 0) {
    if (!layers_.ok()) {
      fail("--layers {} is no regular expression: {}\nwrite .* for any text, and | between alternatives",
           quote(what.layers), layers_.error());
    }
    if (what.new_head) {
      width_ = data.width;
      head_.emplace(subject_.width(), width_, what.seed, all_);
    }
    if (!weights_.empty()) {
      trace_gradients();
    } else if (!head_ || !what.layers.empty()) {
      weights_ = chosen_weights();
      drop_weights_without_gradient();
    }
  }

  int64_t width() const override { return width_; }
  bool gives_one_number() const override { return subject_.chosen().reading.is_one_number; }
  const std::vector<std::string>& notes() const override { return notes_; }

  std::vector<std::string> recorded_classes() const override {
    const std::vector<std::string> names =
        data::labels_in(subject_.model().recorded_labels(subject_.call().output));
    return std::ssize(names) == width_ ? names : std::vector<std::string>();
  }

  std::string recorded_pixel_range() const override {
    return subject_.model().recorded_pixel_range(subject_.call().inputs[picture_].name);
  }

  std::string evident_pixel_range() const override {
    return session::evident_pixel_range(probe(), probe().params[picture_]);
  }

  std::string identity(int64_t version) const override {
    if (version == 1) return identity_in_version_1();
    std::vector<Weight> weights;
    for (const StoredWeight& weight : all_) {
      // Whether an op reads a scalar setting may change with the release.
      const bool is_setting = !weight.is_variable && weight.role == Role::Fixed && weight.value.rank() == 0;
      if (!is_setting) weights.push_back({weight.name, weight.value});
    }
    std::ranges::stable_sort(weights, {}, &Weight::name);
    return fmt::format("the model with fingerprint {}{}{}", fingerprint_with({}, weights),
                       head_ ? ", a new head" : "",
                       what_.layers.empty() ? "" : ", and --layers " + what_.layers);
  }

  std::vector<Weight> initial_weights() const override {
    std::vector<Weight> weights;
    for (const StoredWeight& weight : weights_)
      weights.push_back({weight.name, convert(weight.value, DType::F32).clone()});
    if (head_) std::ranges::move(head_->initial_weights(), std::back_inserter(weights));
    return weights;
  }

  ir::Value scores(const ir::Values& weights, const ir::Values& inputs,
                   const Noise* /*noise*/) const override {
    const ir::Value own = subject_.scores(inputs, stored(), weights);
    return head_ ? head_->scores({weights.begin() + std::ssize(weights_), weights.end()}, {own}, nullptr)
                 : own;
  }

  const Trainable* lone_head() const override { return head_ && weights_.empty() ? &*head_ : nullptr; }
  ir::Value features(const ir::Values& inputs) const override { return subject_.scores(inputs, {}, {}); }

  void check_inputs(const Dataset& data) const override {
    for (size_t i = 0; i < data.inputs.size(); ++i) {
      const TensorSpec& input = subject_.call().inputs[i];
      if (data.inputs[i].is_pixels && !is_float(*input.dtype) && data.pixel_range != "0..255")
        fail("the input {} is {}, so it cannot take pixels {}\nleave out --pixels", quote(input.name),
             name_of(*input.dtype), data.pixel_range);
      for (const Examples* part : {&data.train, &data.validation, &data.test}) {
        if (part->count() > 0) expect_feedable(input, part->inputs[i]);
      }
    }
  }

  void check_saving(const Dataset& data) const override {
    std::vector<Tensor> values = stored();
    for (const Weight& weight : head_ ? head_->initial_weights() : std::vector<Weight>())
      values.push_back(weight.value);
    write(values, data, nullptr);
  }

  void save(const std::vector<Tensor>& weights, const Dataset& data,
            const std::string& folder) const override {
    write(weights, data, &folder);
  }

 private:
  const ir::Graph& probe() const { return *subject_.chosen().probe; }

  void write(const std::vector<Tensor>& values, const Dataset& data, const std::string* folder) const {
    const Update update{all_, weights_, values};
    if (!head_) return subject_.model().save(subject_.call(), update, folder);
    const tf::SavedModel model = head_->joined(subject_, update, data);
    if (folder) tf::write_saved_model(model, *folder);
  }

  // Only the plain tensors counted as weights then, and all were trained unless --layers left them out.
  std::string identity_in_version_1() const {
    std::vector<Tensor> left_out;
    for (const StoredWeight& weight : all_) {
      if (weight.is_plain && !RE2::PartialMatch(weight.name, layers_)) left_out.push_back(weight.value);
    }
    return "the model and layers with fingerprint " + fingerprint_with(left_out, initial_weights());
  }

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
          quote(subject_.call().output));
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
    for (const ir::Value input : probe().params) types.push_back(input.type());
    const ir::GraphPtr loss = ir::trace(types, reference::folding(), [&](const ir::Values& in) {
      const ir::Value own = subject_.scores({in.begin() + std::ssize(weights_), in.end()}, stored(), in);
      return ir::Values{ir::reduce_all(ir::ReduceFn::Sum, ir::exp(own))};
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
  Subject subject_;
  std::vector<std::string> notes_;
  std::vector<StoredWeight> all_;
  std::vector<StoredWeight> weights_;  // Those that are trained, but for the new head's.
  size_t picture_;                     // The input that has pixels, if any has.
  int64_t width_ = subject_.width();
  std::optional<NewHead> head_;
};

}  // namespace
}  // namespace tuning

std::unique_ptr<LoadedModel> load_model(const FineTuning& what, const Dataset& data) {
  return std::make_unique<tuning::TunedModel>(what, data);
}

}  // namespace thaw::train
