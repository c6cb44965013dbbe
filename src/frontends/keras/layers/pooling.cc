// Pooling by windows, over whole images, and to a given size.

#include "frontends/keras/layers/window.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

ReduceFn reduction_of(C call) {
  return call.layer.class_name.find("Max") != std::string::npos ? ReduceFn::Max : ReduceFn::Mean;
}

Object pooling(C call) {
  const int rank = spatial_rank_of(call.layer);
  const Shape size = call.config().per_axis("pool_size", rank, 2);
  const std::string padding = call.config().text("padding", "valid");
  if (padding != "same" && padding != "valid") fail("{} is no kind of padding", quote(padding));
  Window window{call.config().per_axis("strides", rank, Object::of(size)), Shape(rank, 1), padding == "same",
                Shape(rank), Shape(rank)};
  if (window.same && call.writer().is_theano) {
    // Keras gave Theano these margins, and cut off the surplus.
    window.same = false;
    for (int axis = 0; axis < rank; ++axis) {
      window.pad_after[axis] = size[axis] > 2 && size[axis] % 2 == 1 ? 1 : 0;
      window.pad_before[axis] = size[axis] - 1 - window.pad_after[axis];
    }
  }
  return as_images(call, call.input(), rank, [&](Value images) {
    if (rank > 1) return apply(Pool{reduction_of(call), size, window}, {images});
    return squeeze(
        apply(Pool{reduction_of(call), {1, size[0]}, with_one_row(window)}, {expand_dims(images, 1)}), 1);
  });
}

Object global_pooling(C call) {
  const int rank = spatial_rank_of(call.layer), first = call.config().is_channels_first() ? 2 : 1;
  const Value x = tf::with_rank(call.input(), rank + 2, "the input"), mask = call.mask();
  const auto over_space = [&](ReduceFn fn, Value y) {
    return reduce(fn, y, tf::axis_range(first, first + rank), call.config().flag("keepdims"));
  };
  if (!mask || call.layer.class_name != "GlobalAveragePooling1D") return over_space(reduction_of(call), x);
  const Value counts = expand_dims(mask, 3 - first);
  return over_space(ReduceFn::Sum, where(counts, x, 0)) / over_space(ReduceFn::Sum, cast(counts, x.dtype()));
}

// Window i is [floor(i n / count), ceil((i + 1) n / count)). Each is gathered at the length of the longest.
Value pool_adaptively(Value x, int axis, int64_t count, ReduceFn fn) {
  const Value size = size_of(x, axis), windows = index(count), number = expand_dims(iota(windows), 1);
  const Value stop = ((number + 1) * size + windows - 1) / windows;
  const Value cells = number * size / windows + iota((size + windows - 1) / windows + 1);
  const Value values = gather(x, minimum(cells, stop - 1), axis);
  if (fn == ReduceFn::Max) return reduce(fn, values, {axis + 1});
  const Value is_inside = tf::align_left(cells < stop, values.rank() - axis);
  return reduce(ReduceFn::Sum, where(is_inside, values, 0), {axis + 1}) /
         reduce(ReduceFn::Sum, cast(is_inside, x.dtype()), {1});
}

Object adaptive_pooling(C call) {
  const int rank = spatial_rank_of(call.layer);
  const Shape size = call.config().per_axis("output_size", rank);
  return as_images(call, call.real_input(), rank, [&](Value images) {
    for (int axis = 0; axis < rank; ++axis)
      images = pool_adaptively(images, axis + 1, size[axis], reduction_of(call));
    return images;
  });
}

constexpr LayerType kPools[] = {
    {"AveragePooling1D AveragePooling2D AveragePooling3D MaxPooling1D MaxPooling2D MaxPooling3D", pooling},
    {"GlobalAveragePooling1D GlobalAveragePooling2D GlobalAveragePooling3D GlobalMaxPooling1D "
     "GlobalMaxPooling2D "
     "GlobalMaxPooling3D",
     global_pooling},
    {"AdaptiveAveragePooling1D AdaptiveAveragePooling2D AdaptiveAveragePooling3D AdaptiveMaxPooling1D "
     "AdaptiveMaxPooling2D AdaptiveMaxPooling3D",
     adaptive_pooling},
};

}  // namespace

std::span<const LayerType> pooling_layers() { return kPools; }

}  // namespace thaw::keras
