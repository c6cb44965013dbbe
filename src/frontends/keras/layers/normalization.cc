// Layers that normalise by statistics, stored or of the input.

#include <algorithm>

#include "frontends/keras/layers/call.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

std::vector<int> normalized_axes(C call, Value x) {
  return to_axes(call.config()["axis"].otherwise(-1), x.rank());
}

// A weight that has an element for each position along `axes`, shaped to broadcast against x. Null stays so.
Value spread_over(Value weight, Value x, const std::vector<int>& axes) {
  if (!weight || axes.empty()) return weight;
  const int first = std::ranges::min(axes);
  Values sizes(x.rank() - first, index(1));
  for (const int axis : axes) sizes[axis - first] = axes.size() == 1 ? size_of(weight) : size_of(x, axis);
  if (axes.size() == 1)
    tf::require_same_size(x, first, flatten(weight), 0, "the size of the axis and of its weights");
  return reshape(weight, make_shape(sizes));
}

Value scaled_and_shifted(C call, Value y, const std::vector<int>& axes) {
  if (const Value gamma = spread_over(call.weight("gamma"), y, axes)) y = y * gamma;
  if (const Value beta = spread_over(call.weight("beta"), y, axes)) y = y + beta;
  return y;
}

Value mean_square(Value x, const std::vector<int>& axes) { return reduce(ReduceFn::Mean, x * x, axes, true); }
Value centred(Value x, const std::vector<int>& axes) { return x - reduce(ReduceFn::Mean, x, axes, true); }

Value standardized(C call, Value x, const std::vector<int>& axes) {
  const Value deviations = centred(x, axes);
  return deviations * rsqrt(mean_square(deviations, axes) + call.config().real("epsilon", 1e-3));
}

void has_gamma_and_beta(Layer& layer, PartReader&) {
  layer.expect_built_in("axis");
  const bool only_scales = layer.config.flag("rms_scaling");
  layer.add_weight("gamma", layer.config.flag("scale", true) || only_scales);
  layer.add_weight("beta", layer.config.flag("center", true) && !only_scales);
}

void prepare_batch_normalization(Layer& layer, PartReader& reader) {
  if (layer.config.integer("mode", 0) != 0)
    unsupported("is not supported in mode {}", layer.config.integer("mode"));
  has_gamma_and_beta(layer, reader);
  layer.add_statistic("moving_mean");
  layer.add_statistic("moving_variance");
  if (!layer.config.flag("renorm")) return;
  for (const char* name : {"moving_stddev", "renorm_mean", "renorm_stddev"}) layer.add_statistic(name);
}

Object batch_normalization(C call) {
  const Value x = call.real_input();
  const std::vector<int> axes = normalized_axes(call, x);
  if (call.is_training && (call.config().flag("trainable", true) || call.writer().is_multi_backend)) {
    if (call.config().flag("renorm") || call.config().has("virtual_batch_size") || call.mask())
      unsupported("with training=True, only plain batch normalisation is supported");
    std::vector<int> others = tf::axis_range(0, x.rank());
    std::erase_if(others, [&](int axis) { return std::ranges::count(axes, axis) > 0; });
    return scaled_and_shifted(call, standardized(call, x, others), axes);
  }
  // The weights fold to two constants, which a convolution can absorb.
  const auto weight = [&](const char* name) { return spread_over(call.weight(name), x, axes); };
  Value factor = rsqrt(weight("moving_variance") + call.config().real("epsilon", 1e-3));
  if (const Value gamma = weight("gamma")) factor = factor * gamma;
  const Value beta = weight("beta"), mean = weight("moving_mean") * factor,
              shift = beta ? beta - mean : -mean;
  if (axes.size() != 1 || axes[0] != 1 || x.rank() < 4) return x * factor + shift;
  return move_axis(move_axis(x, 1, -1) * flatten(factor) + flatten(shift), -1, 1);
}

Object layer_normalization(C call) {
  const Value x = call.real_input();
  const std::vector<int> axes = normalized_axes(call, x);
  if (!call.config().flag("rms_scaling")) return scaled_and_shifted(call, standardized(call, x, axes), axes);
  return scaled_and_shifted(
      call, x * rsqrt(mean_square(centred(x, axes), axes) + call.config().real("epsilon", 1e-3)), axes);
}

Object rms_normalization(C call) {
  const Value x = call.real_input();
  const std::vector<int> axes = normalized_axes(call, x);
  return x * rsqrt(mean_square(x, axes) + call.config().real("epsilon", 1e-6)) * call.weight("scale");
}

Object group_normalization(C call) {
  if (call.mask() && !call.writer().at_least(3)) unsupported("a mask is not supported here");
  const Value x = tf::with_rank_at_least(call.real_input(), 2, "the input");
  const int axis = normalize_axis(call.config().integer("axis"), x.rank());
  const Value channels = size_of(x, axis);
  const Value groups =
      call.config().integer("groups") == -1 ? channels : index(call.config().integer("groups"));
  const Value grouped = reshape(
      x, make_shape({shape_of(x, 0, axis), groups, channels / groups, shape_of(x, axis + 1, x.rank())}));
  std::vector<int> within = tf::axis_range(1, grouped.rank());
  std::erase(within, axis);
  return scaled_and_shifted(call, reshape(standardized(call, grouped, within), shape_of(x)), {axis});
}

Object unit_normalization(C call) {
  return call_function(call.context, "tf.l2_normalize", {call.real_input(), call.config()["axis"]});
}

void prepare_normalization(Layer& layer, PartReader&) {
  layer.expect_built_in("axis");
  if (layer.config.has("mean")) return;
  for (const char* name : {"mean", "variance", "count"}) layer.add_statistic(name);
}

Object feature_normalization(C call) {
  const Value x = call.real_input();
  std::vector<int> axes = to_axes(call.config()["axis"].otherwise(List()), x.rank());
  std::ranges::sort(axes);
  const auto statistic = [&](const char* name) {
    const Value given =
        call.config().has("mean") ? with_common_dtype({call.config()[name], x})[0] : call.weight(name);
    if (given.rank() == 0 || element_count(given.shape()) == 1) return flatten(given);
    // Given for fewer axes, it is for the last of them.
    return spread_over(given, x,
                       {axes.end() - std::min<ptrdiff_t>(given.rank(), std::ssize(axes)), axes.end()});
  };
  const Value mean = statistic("mean"), deviation = maximum(sqrt(statistic("variance")), 1e-7);
  return call.config().flag("invert") ? mean + x * deviation : (x - mean) / deviation;
}

constexpr LayerType kNormalizations[] = {
    {"BatchNormalization BatchNormalizationV1 BatchNormalizationV2 SyncBatchNormalization",
     batch_normalization, Masks::Pass, prepare_batch_normalization},
    {"LayerNormalization", layer_normalization, Masks::Pass, has_gamma_and_beta},
    {"GroupNormalization", group_normalization, Masks::Pass, has_gamma_and_beta},
    {"RMSNormalization", rms_normalization, Masks::Own,
     [](Layer& layer, PartReader&) {
       layer.expect_built_in("axis");
       layer.add_weight("scale");
     }},
    {"UnitNormalization", unit_normalization, Masks::Pass},
    {"Normalization", feature_normalization, Masks::PassInKeras3, prepare_normalization},
};

}  // namespace

std::span<const LayerType> normalization_layers() { return kNormalizations; }

}  // namespace thaw::keras
