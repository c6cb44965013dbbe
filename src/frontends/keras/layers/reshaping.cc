// Layers that move, repeat, pad and crop.

#include "frontends/keras/layers/window.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

Object flatten_layer(C call) {
  const Value x = tf::with_rank_at_least(call.input(), 1, "the input");
  return tf::merge_axes(call.config().is_channels_first() && x.rank() > 1 ? move_axis(x, 1, -1) : x, 1,
                        x.rank());
}

// The missing size is worked out here, since a reshape could not where the batch is unknown or empty.
Object reshape_layer(C call) {
  const Value x = tf::with_rank_at_least(call.input(), 1, "the input");
  Values sizes{size_of(x, 0)};
  Shape others = call.config()["target_shape"].integers();
  const Shape target = others;
  if (std::erase(others, -1) > 1 || !is_static(others)) fail("{} is no shape", to_string(target));
  for (const int64_t size : target)
    sizes.push_back(size == -1 ? tf::count_of(x, 1, x.rank()) / index(element_count(others)) : index(size));
  return reshape(x, make_shape(sizes));
}

Object permute_layer(C call) {
  std::vector<int> order = to_axes(call.config()["dims"].items(), call.input().rank());
  order.insert(order.begin(), 0);
  return transpose(call.input(), order);
}

// Before and after, for each axis. One number may stand for both, or for all.
std::vector<Shape> margins_of(C call, std::string_view setting, int rank) {
  const Object& given = call.config()[setting];
  const List axes = rank > 1 && given.is<List>() ? given.items() : List(rank, given);
  if (axes.size() != rank) fail("the setting {} must have {} entries", quote(setting), rank);
  std::vector<Shape> margins;
  for (const Object& axis : axes)
    margins.push_back(Settings(Dict{{std::string(setting), axis}}).per_axis(setting, 2));
  return margins;
}

Object zero_padding(C call) {
  const int rank = spatial_rank_of(call.layer);
  Shape paddings(2);
  for (const Shape& margin : margins_of(call, "padding", rank))
    paddings.insert(paddings.end(), margin.begin(), margin.end());
  paddings.resize(paddings.size() + 2);
  return as_images(call, call.input(), rank, [&](Value images) {
    return pad(images, constant(Tensor::of({rank + 2, 2}, paddings)), scalar(images.dtype(), 0));
  });
}

Object cropping(C call) {
  const int rank = spatial_rank_of(call.layer);
  return as_images(call, call.input(), rank, [&](Value images) {
    Shape before(1), both(1);
    for (const Shape& margin : margins_of(call, "cropping", rank)) {
      before.push_back(margin[0]);
      both.push_back(margin[0] + margin[1]);
    }
    before.push_back(0);
    both.push_back(0);
    return slice(images, indices(before), shape_of(images) - indices(both));
  });
}

Object up_sampling(C call) {
  const int rank = spatial_rank_of(call.layer);
  const Shape factors = call.config().per_axis("size", rank, 2);
  const std::string method = call.config().text("interpolation", "nearest");
  return as_images(call, call.input(), rank, [&](Value images) {
    if (rank != 2) {
      for (int axis = 0; axis < rank; ++axis) images = repeat_elements(images, factors[axis], axis + 1);
      return images;
    }
    const Value size = shape_of(images, 1, 3) * indices(factors);
    // Keras on its own kept TensorFlow 1's grid.
    if (method == "bilinear" && call.writer().is_multi_backend) {
      if (call.writer().is_theano) unsupported("Theano's bilinear interpolation is not supported");
      return call.context.ops.apply("ResizeBilinear", {images, size});
    }
    const Value resized = resize_images(call.context, images, size, method);
    const bool stays_real = !call.writer().at_least(3) && !is_float(images.dtype());
    return stays_real ? resized : cast_resized(call.writer(), resized, images.dtype());
  });
}

constexpr LayerType kReshapings[] = {
    {"Flatten", flatten_layer},
    {"Reshape", reshape_layer},
    {"Permute", permute_layer},
    {"RepeatVector",
     [](C call) {
       return call_function(call.context, "K.repeat", {call.input(), call.config().integer("n")});
     }},
    {"ZeroPadding1D ZeroPadding2D ZeroPadding3D", zero_padding},
    {"Cropping1D Cropping2D Cropping3D", cropping},
    {"UpSampling1D UpSampling2D UpSampling3D", up_sampling},
};

}  // namespace

std::span<const LayerType> reshaping_layers() { return kReshapings; }

}  // namespace thaw::keras
