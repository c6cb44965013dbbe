#include "frontends/keras/layers/window.h"

#include <algorithm>

namespace thaw::keras {

Value as_images(const Call& call, Value x, int spatial_rank, FunctionRef<Value(Value)> function) {
  const int batch_rank = tf::with_rank_at_least(x, spatial_rank + 2, "the input").rank() - spatial_rank - 1;
  const bool is_first = call.config().is_channels_first();
  const Value images = tf::merge_axes(x, 0, batch_rank);
  const Value y = is_first ? ir::move_axis(function(ir::move_axis(images, 1, -1)), -1, 1) : function(images);
  if (batch_rank == 1) return y;
  return ir::reshape(y, ir::make_shape({ir::shape_of(x, 0, batch_rank), ir::shape_of(y, 1, y.rank())}));
}

Value kernel_of(const Call& call, std::string_view name, int spatial_rank) {
  Value kernel = call.weight(name);
  const Shape size = call.config().per_axis("kernel_size", spatial_rank);
  if (spatial_rank == 1 && kernel.rank() == 4) {
    // Keras 1 had [length, 1, in, out], and at first [out, in, length, 1].
    const bool is_later =
        kernel.dim(0) == size[0] && kernel.dim(1) == 1 && kernel.dim(3) == call.config().integer("filters");
    kernel = ir::squeeze(is_later ? kernel : ir::transpose(kernel, {2, 3, 1, 0}), 1);
  } else if (call.config()["dim_ordering"].equals("th")) {
    kernel = ir::move_axis(ir::move_axis(kernel, 1, -1), 0, -1);
  }
  tf::with_rank(kernel, spatial_rank + 2, "the kernel");
  if (!std::equal(size.begin(), size.end(), kernel.shape().begin())) {
    fail(
        "its weights of shape {} do not suit kernel_size = {}\nuse the weights that were saved from this "
        "model",
        to_string(kernel.shape()), to_string(size));
  }
  // Theano truly convolves.
  for (int axis = 0; axis < spatial_rank && call.writer().is_theano; ++axis)
    kernel = ir::reverse(kernel, axis);
  return kernel;
}

ir::Window window_for(const Call& call, Value kernel, std::string_view padding) {
  const int rank = kernel.rank() - 2;
  return window_for(call, kernel, padding, call.config().per_axis("strides", rank, 1),
                    call.config().per_axis("dilation_rate", rank, 1));
}

ir::Window window_for(const Call& call, Value kernel, std::string_view padding, Shape strides,
                      Shape dilations) {
  const size_t rank = strides.size();
  ir::Window window{std::move(strides), std::move(dilations), padding == "same" && !call.writer().is_theano,
                    Shape(rank), Shape(rank)};
  if (window.same || padding == "valid") return window;
  if (padding != "same" && padding != "causal" && padding != "full")
    fail("{} is no kind of padding", quote(padding));
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t margin = (kernel.dim(axis) - 1) * window.dilations[axis];
    // Theano puts the larger half first, whatever the stride.
    window.pad_before[axis] = padding == "same" ? ceil_div(margin, 2) : margin;
    window.pad_after[axis] = padding == "full" ? margin : margin - window.pad_before[axis];
  }
  return window;
}

ir::Window with_one_row(ir::Window window) {
  for (Shape* sizes : {&window.strides, &window.dilations}) sizes->insert(sizes->begin(), 1);
  for (Shape* sizes : {&window.pad_before, &window.pad_after}) sizes->insert(sizes->begin(), 0);
  return window;
}

Value convolve(Value x, Value kernel, const ir::Window& window, int64_t groups) {
  if (x.rank() != 3) return ir::apply(ir::Conv{window, groups}, {x, kernel});
  return ir::squeeze(
      convolve(ir::expand_dims(x, 1), ir::expand_dims(kernel, 0), with_one_row(window), groups), 1);
}

}  // namespace thaw::keras
