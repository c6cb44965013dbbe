#include "frontends/keras/layers/call.h"

#include <algorithm>

#include "base/stop.h"
#include "base/text.h"
#include "frontends/tensorflow/ops/layers.h"

namespace thaw::keras {
namespace {

// Shared and nested models can double the calls with each level.
constexpr int64_t kMaxLayerCalls = 100'000;

Value with_floats_as(Value x, DType dtype) { return is_float(x.dtype()) ? ir::cast(x, dtype) : x; }

bool is_random_in_training(const Layer& layer) {
  const auto is_positive = [&](const char* key) {
    return layer.config[key].is_number() && layer.config.real(key) > 0;
  };
  return layer.class_name.starts_with("Rand") ||
         std::ranges::any_of(std::array{"rate", "drop_path_rate", "stddev", "dropout", "recurrent_dropout"},
                             is_positive);
}

bool is_given_a_mask(const Call& call) {
  const auto has_mask = [](const Object& x) { return bool(x.mask()); };
  const auto is_tensor = [](const Object& x) { return x.is<Masked>(); };
  return std::ranges::any_of(Object(call.arguments).leaves(), has_mask) ||
         std::ranges::any_of(call.keywords, [&](const auto& entry) {
           return std::ranges::any_of(entry.second.leaves(),
                                      entry.first.ends_with("mask") ? +is_tensor : +has_mask);
         });
}

// The calls for which the layers ask which release of Keras 3 it was.
bool differs_within_keras_3(const Call& call) {
  const std::string& name = call.layer.class_name;
  if (name == "RandomCrop") return true;
  if (name == "CategoryEncoding") return call.config()["output_mode"].equals("one_hot");
  if (name == "Resizing" || name == "UpSampling2D")
    return is_integer(call.input().dtype()) && !call.config()["interpolation"].equals("nearest");
  const bool is_merge =
      std::ranges::any_of(merging_layers(), [&](const LayerType& type) { return &type == call.layer.type; });
  const Layer* forward = call.layer.part("forward_layer");
  return is_given_a_mask(call) &&
         (is_merge || name.ends_with("Attention") || name == "TimeDistributed" || name == "Softmax" ||
          (forward ? *forward : call.layer).config.flag("return_sequences"));
}

}  // namespace

const Object& Call::keyword(std::string_view name) const { return argument(SIZE_MAX, name); }

const Object& Call::argument(size_t position, std::string_view name) const {
  static const Object none;
  const auto found = keywords.find(name);
  return position < arguments.size() ? arguments[position] : found == keywords.end() ? none : found->second;
}

DType Call::dtype() const {
  if (const std::optional<DType> declared = layer.config.float_type())
    return *declared == DType::F64 ? DType::F64 : DType::F32;
  const List given = argument(0, "inputs").leaves();
  return !given.empty() && given[0].is<Masked>() && given[0].tensor().dtype() == DType::F64 ? DType::F64
                                                                                            : DType::F32;
}

Value Call::input() const {
  const Values all = inputs();
  if (all.size() != 1) fail("it takes one tensor, not {}", all.size());
  return all[0];
}

Values Call::inputs() const {
  const Object given = argument(0, "inputs").otherwise(keyword("sequences"));
  const DType floats = dtype();
  Values tensors;
  for (const Object& item : given.is<List>() ? given.items() : List(1, given))
    tensors.push_back(with_floats_as(to_tensor(item), floats));
  if (tensors.empty()) fail("it is given no tensor");
  return tensors;
}

Value Call::mask() const {
  const List named = keyword("mask").leaves(),
             given = argument(0, "inputs").otherwise(keyword("sequences")).leaves();
  if (!named.empty() && named[0].is<Masked>()) return ir::cast(named[0].tensor(), DType::Bool);
  return given.empty() ? Value() : given[0].mask();
}

Value Call::weight(std::string_view name) const {
  const auto found = std::ranges::find(layer.weights, name, &Weight::name);
  if (found == layer.weights.end()) return {};
  const bool is_replaced = context.substitutes && context.substitutes->contains(found->value.bytes());
  return ir::cast(is_replaced ? context.substitutes->at(found->value.bytes()) : ir::constant(found->value),
                  dtype());
}

Value Call::finish(Value product) const {
  const Value bias = weight("bias");
  return activate(bias ? tf::add_bias(product, bias) : product);
}

Value Call::activate(Value x, std::string_view setting, const char* fallback) const {
  if (const Layer* part = layer.part(setting)) return on(*part, {x}).run().tensor();
  const Object given = config()[setting].otherwise(fallback);
  return call_function(context, "activations." + given["config"].otherwise(given).text(), {x}).tensor();
}

Call Call::on(const Layer& part, List part_arguments, Dict part_keywords) const {
  return {context, part, std::move(part_arguments), std::move(part_keywords), is_training};
}

Object Call::run() const {
  poll_stop();
  if (++context.layer_calls > kMaxLayerCalls)
    unsupported("the model calls more than {} layers", kMaxLayerCalls);
  if (is_training && is_random_in_training(layer))
    unsupported(
        "it is called with training=True, which makes its results random\nsave the model without that");
  if (writer().is_guessed && writer().at_least(3) && differs_within_keras_3(*this))
    unsupported(
        "its result depends on the release of Keras 3, which the JSON does not name\n"
        "use the .keras file, or add the release to the JSON's top level, as in \"keras_version\": "
        "\"3.10.0\"");
  const Object result = layer.type->lower(*this);
  const Masks masks = layer.type->masks;
  const bool passes = masks == Masks::Pass || (masks == Masks::PassInKeras3 && writer().at_least(3));
  return passes && result.is<Masked>() ? Object(result.tensor(), mask()) : result;
}

const LayerType* find_layer_type(std::string_view class_name) {
  static const auto by_name = [] {
    std::map<std::string, const LayerType*, std::less<>> types;
    for (const auto table :
         {attention_layers(), audio_layers(), category_layers(), convolution_layers(), core_layers(),
          function_layers(), merging_layers(), normalization_layers(), pooling_layers(),
          preprocessing_layers(), recurrent_layers(), reshaping_layers(), wrapper_layers()}) {
      for (const LayerType& type : table) {
        for (std::string& name : split(type.names, ' ')) types.emplace(std::move(name), &type);
      }
    }
    return types;
  }();
  const auto found = by_name.find(class_name);
  return found == by_name.end() ? nullptr : found->second;
}

int spatial_rank_of(const Layer& layer) {
  return layer.class_name.at(layer.class_name.find_first_of("123")) - '0';
}

void expect_size(const Call& call, Value weight, int axis, std::string_view setting, int64_t times) {
  if (weight.dim(axis) != call.config().per_axis(setting, 1)[0] * times) {
    fail("its weights of shape {} do not suit {} = {}\nuse the weights that were saved from this model",
         to_string(weight.shape()), setting, call.config().integer(setting));
  }
}

std::string snake_case(std::string_view name) {
  const auto is_lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool is_upper = name[i] >= 'A' && name[i] <= 'Z';
    if (is_upper && i > 0 && (is_lower(i - 1) || is_lower(i + 1))) result += '_';
    result += is_upper ? static_cast<char>(name[i] - 'A' + 'a') : name[i];
  }
  return result;
}

}  // namespace thaw::keras
