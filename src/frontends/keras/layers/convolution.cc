// Convolutions: plain, depthwise, separable, transposed and locally connected.

#include "frontends/keras/layers/window.h"
#include "frontends/tensorflow/ops/window.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

std::string padding_of(C call) { return call.config().text("padding", "valid"); }

// The bias goes along the channels, but an activation such as softmax along the last axis of the result.
Object filter_images(C call, FunctionRef<Value(Value images, int rank)> filter) {
  const int rank = spatial_rank_of(call.layer);
  return call.activate(as_images(call, call.real_input(), rank, [&](Value images) {
    const Value product = filter(images, rank), bias = call.weight("bias");
    if (bias && bias.rank() == 1)
      tf::require_same_size(product, -1, bias, 0, "the number of filters and of biases");
    return bias ? product + bias : product;
  }));
}

Object convolution(C call) {
  return filter_images(call, [&](Value images, int rank) {
    const Value kernel = kernel_of(call, "kernel", rank);
    expect_size(call, kernel, -1, "filters");
    return convolve(images, kernel, window_for(call, kernel, padding_of(call)),
                    call.config().integer("groups", 1));
  });
}

Value convolve_depthwise(C call, Value images, int rank) {
  const Value kernel = kernel_of(call, "depthwise_kernel", rank);
  return convolve(images, expand_dims(tf::merge_axes(kernel, rank, rank + 2), rank),
                  window_for(call, kernel, padding_of(call)), kernel.dim(rank));
}

Object depthwise_convolution(C call) {
  return filter_images(call, [&](Value images, int rank) { return convolve_depthwise(call, images, rank); });
}

Object separable_convolution(C call) {
  return filter_images(call, [&](Value images, int rank) {
    const Value kernel = call.weight("pointwise_kernel");
    expect_size(call, kernel, -1, "filters");
    return convolve(convolve_depthwise(call, images, rank), kernel,
                    window_for(call, kernel, "valid", Shape(rank, 1), Shape(rank, 1)));
  });
}

Value transposed_size(C call, Value kernel, const Window& window, int axis, Value size) {
  const int64_t span = (kernel.dim(axis) - 1) * window.dilations[axis] + 1, stride = window.strides[axis];
  const bool is_same = padding_of(call) == "same";
  if (!is_same && padding_of(call) != "valid")
    unsupported("the padding {} is not supported", quote(padding_of(call)));
  if (!call.config().has("output_padding"))
    return size * index(stride) + index(is_same ? 0 : std::max<int64_t>(span - stride, 0));
  const int64_t extra = call.config().per_axis("output_padding", kernel.rank() - 2)[axis];
  return (size - 1) * index(stride) + index((is_same ? span % 2 : span) + extra);
}

Object transposed_convolution(C call) {
  return filter_images(call, [&](Value images, int rank) {
    const Value kernel = kernel_of(call, "kernel", rank);
    expect_size(call, kernel, -2, "filters");
    const Window window = window_for(call, kernel, padding_of(call));
    Values sizes{size_of(images, 0)};
    if (rank == 1) sizes.push_back(index(1));
    for (int axis = 0; axis < rank; ++axis)
      sizes.push_back(transposed_size(call, kernel, window, axis, size_of(images, axis + 1)));
    sizes.push_back(size_of(kernel, -2));
    if (rank > 1) return apply(ConvTranspose{{window}}, {images, kernel, make_shape(sizes)});
    return squeeze(apply(ConvTranspose{{with_one_row(window)}},
                         {expand_dims(images, 1), expand_dims(kernel, 0), make_shape(sizes)}),
                   1);
  });
}

// The kernel is [position, cell and channel, filter].
Object locally_connected(C call) {
  return filter_images(call, [&](Value images, int rank) {
    const Window window{call.config().per_axis("strides", rank, 1), Shape(rank, 1), false, Shape(rank),
                        Shape(rank)};
    const Value cells = tf::extract_windows(images, call.config().per_axis("kernel_size", rank), window);
    const Value patches = tf::merge_axes(tf::merge_axes(cells, rank + 1, rank + 3), 1, rank + 1);
    const Value product = move_axis(matmul(move_axis(patches, 0, 1), call.weight("kernel")), 1, 0);
    return reshape(product, make_shape({shape_of(cells, 0, rank + 1), size_of(product, -1)}));
  });
}

void prepare_convolution(Layer& layer, PartReader&) {
  const std::string& name = layer.class_name;
  if (name.starts_with("Locally") &&
      (layer.config.integer("implementation", 1) != 1 || layer.config.is_channels_first()))
    unsupported("is supported only with implementation=1 and the channels last");
  const bool is_separable = name.starts_with("Separable");
  layer.add_weight(is_separable || name.starts_with("Depthwise") ? "depthwise_kernel" : "kernel");
  layer.add_weight("pointwise_kernel", is_separable);
  layer.add_weight("bias", layer.config.flag("use_bias", true));
}

constexpr LayerType kConvolutions[] = {
    {"Conv1D Conv2D Conv3D", convolution, Masks::Own, prepare_convolution},
    {"DepthwiseConv1D DepthwiseConv2D", depthwise_convolution, Masks::Own, prepare_convolution},
    {"SeparableConv1D SeparableConv2D", separable_convolution, Masks::Own, prepare_convolution},
    {"Conv1DTranspose Conv2DTranspose Conv3DTranspose", transposed_convolution, Masks::Own,
     prepare_convolution},
    {"LocallyConnected1D LocallyConnected2D", locally_connected, Masks::Own, prepare_convolution},
};

}  // namespace

std::span<const LayerType> convolution_layers() { return kConvolutions; }

}  // namespace thaw::keras
