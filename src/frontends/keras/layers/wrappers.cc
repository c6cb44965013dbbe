// Layers that call other layers.

#include "frontends/keras/layers/wrappers.h"

#include <algorithm>

#include "frontends/common/declared.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

// As Keras does, it casts, and adds or drops a last axis of size 1.
Object conformed(const Object& given, const TensorSpec& input) {
  Value x = to_tensor(given);
  if (input.shape && x.rank() + 1 == input.shape->size() && input.shape->back() == 1) x = expand_dims(x, -1);
  if (input.shape && x.rank() == input.shape->size() + 1 && x.dim(-1) == 1) x = squeeze(x, -1);
  const bool is_half = input.dtype == DType::F16 || input.dtype == DType::BF16;
  return {input.dtype && !is_half ? cast(x, *input.dtype) : x, given.mask()};
}

Object nested_network(C call) {
  const Network& network = *call.layer.network;
  const Object& argument = call.argument(0, "inputs");
  List given = argument.leaves();
  const List masks = call.keyword("mask").leaves();
  for (size_t i = 0; i < std::min(masks.size(), given.size()); ++i) {
    if (masks[i].is<Masked>()) given[i] = {given[i].tensor(), masks[i].tensor()};
  }
  if (given.size() != network.inputs.size())
    fail("it takes {} tensors, not {}", network.inputs.size(), given.size());

  Tensors tensors;
  for (size_t i = 0; i < given.size(); ++i) {
    const TensorSpec& input = network.inputs[i];
    const bool is_by_name = argument.is<Dict>() && !network.takes_dictionary;
    tensors[input.tensor] =
        conformed(is_by_name ? argument[input.name].otherwise(given[i]) : given[i], input);
  }
  for (const Step& step : network.steps) run_step(call.context, step, tensors, call.is_training);
  List results;
  for (const TensorSpec& output : network.outputs) results.push_back(tensors.at(output.tensor));
  return results.size() == 1 ? results[0] : results;
}

// The steps go through the layer as one large batch.
Object time_distributed(C call) {
  const Value first = tf::with_rank_at_least(call.inputs()[0], 2, "the input"), mask = call.mask();
  const Value leading = shape_of(first, 0, 2);
  const auto on_tensors = [](const Object& nest, FunctionRef<Object(const Object&)> function) {
    return nest.replacing(
        [&](const Object& part) { return part.is<Masked>() ? std::optional(function(part)) : std::nullopt; });
  };
  const auto joined = [](Value x) {
    return tf::merge_axes(tf::with_rank_at_least(x, 2, "a sequence"), 0, 2);
  };
  const auto parted = [&](Value x) { return reshape(x, make_shape({leading, shape_of(x, 1, x.rank())})); };

  const Object items = on_tensors(call.argument(0, "inputs"), [&](const Object& x) {
    return Object(joined(x.tensor()), mask && mask.rank() > 2 ? joined(mask) : Value());
  });
  return on_tensors(call.on(*call.layer.part("layer"), {items}).run(), [&](const Object& y) {
    Value kept = mask;
    if (call.writer().at_least(3, 16)) {
      kept = {};
    } else if (!call.writer().at_least(3) && (y.mask() || mask)) {
      kept = y.mask() ? parted(y.mask()) : reduce(ReduceFn::Max, mask, tf::axis_range(2, mask.rank()));
    }
    return Object(parted(y.tensor()), kept);
  });
}

Object in_turn(C call) {
  Object x = call.argument(0, "inputs");
  for (const Layer::Part& part : call.layer.parts) x = call.on(*part.layer, {x}).run();
  return x;
}

void wraps_a_layer(Layer& layer, PartReader& reader) {
  layer.parts.push_back({"layer", reader.read_shared(layer.config["layer"])});
}

// The kernel that it wraps is saved normalised.
void prepare_spectral_normalization(Layer& layer, PartReader& reader) {
  wraps_a_layer(layer, reader);
  layer.add_statistic("vector_u");
  layer.takes_extras = true;
}

void prepare_pipeline(Layer& layer, PartReader& reader) {
  for (const Object& description : layer.config["layers"].items())
    layer.parts.push_back({"", reader.read_shared(description)});
}

constexpr LayerType kWrappers[] = {
    {kNetworkType, nested_network},
    {"TimeDistributed", time_distributed, Masks::Own, wraps_a_layer},
    {"SpectralNormalization", [](C call) -> Object { return in_turn(call).tensor(); }, Masks::Own,
     prepare_spectral_normalization},
    {"Pipeline", in_turn, Masks::Own, prepare_pipeline},
};

}  // namespace

void run_step(Context& context, const Step& step, Tensors& tensors, bool is_training) {
  Values inputs;
  const auto resolved = [&](const Object& nest) {
    return nest.replacing([&](const Object& part) -> std::optional<Object> {
      if (!part.is<Reference>()) return {};
      const Object& tensor = tensors.at(part.get_if<Reference>()->tensor);
      inputs.push_back(tensor.tensor());
      return tensor;
    });
  };
  Call call{context, *step.layer, resolved(step.arguments).items(), resolved(step.keywords).entries(),
            is_training};
  // In Keras 3, predict() overrides what the model says.
  if (call.keyword("training").is_number() && !context.writer.at_least(3))
    call.is_training = call.keyword("training").flag();

  frontend::lower_at(step.name, step.layer->class_name, inputs, [&] {
    const List results = call.run().leaves();
    for (const auto& [position, name] : step.outputs) {
      if (position >= std::ssize(results)) fail("it has no output {}", position);
      const Object& result = results[position];
      tensors.try_emplace(name, result.is<Masked>() ? result : to_tensor(result));
    }
    return Values();
  });

  // From Keras 3.8, this layer takes the masks off its inputs, for later layers too.
  if (step.layer->class_name != "MultiHeadAttention" || !context.writer.at_least(3, 8)) return;
  for (auto& [name, tensor] : tensors) {
    if (std::ranges::count(inputs, tensor.tensor()) > 0) tensor = tensor.tensor();
  }
}

std::span<const LayerType> wrapper_layers() { return kWrappers; }

}  // namespace thaw::keras
