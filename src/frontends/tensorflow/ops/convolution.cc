// Convolutions and their gradients, patches, and the resizing that may be fused with them.

#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/layers.h"
#include "frontends/tensorflow/ops/window.h"

namespace thaw::tf {
namespace {

using namespace ir;

bool is_depthwise(const OpNode& node) { return node.op().find("Depthwise") != std::string::npos; }

int spatial_rank(const OpNode& node) {
  if (node.op() == "Conv") return with_rank_at_least(node[1], 4, "the filter").rank() - 2;
  return node.op().starts_with("Conv3D") ? 3 : 2;
}

Value image(const OpNode& node, Value x, std::string_view what) {
  return Layout(node).to_core(with_rank(x, spatial_rank(node) + 2, what));
}

int64_t known_size(Value size) { return size.constant() ? size.constant()->item<int64_t>() : kUnknown; }

// TensorFlow has no attribute for groups: they follow from the input having more channels than the filter.
Conv forward_of(const OpNode& node, Value channels, const Values& filter_sizes) {
  const int rank = spatial_rank(node);
  if (filter_sizes.size() != rank + 2)
    fail("the filter must have rank {}, not {}", rank + 2, filter_sizes.size());
  const bool dilated = !node.list("dilations").integers.empty();
  const Window window = window_of(node, spatial_attribute(node, "strides", rank),
                                  dilated ? spatial_attribute(node, "dilations", rank) : Shape{});
  const int64_t given = known_size(channels);
  const int64_t taken = known_size(filter_sizes[rank]);
  if (is_depthwise(node)) {
    if (given == kUnknown && taken == kUnknown) needs_static("the number of channels must be known");
    check(equal(channels, filter_sizes[rank]),
          "the input and the filter must have equally many channels, but have",
          {channels, filter_sizes[rank]});
    return {window, std::max(given, taken)};
  }
  if (given == kUnknown || taken == kUnknown) {
    const int64_t groups = node.integer("groups", 1);
    const Value fits = equal(channels, filter_sizes[rank] * index(groups));
    if (node.scope().context.is_for_export) {
      check(fits, "the input must have the filter's channels, unless their number is given for the export");
    } else if (node.scope().context.mode !=
               Mode::Analyse) {  // Which wants the result's type, whatever the groups.
      assume(node, fits, "the number of channels must be known");
    }
    return {window, groups};
  }
  if (taken == 0 || given % taken != 0) {
    fail("the input has {} channels, which is not a multiple of the filter's {}", given, taken);
  }
  return {window, given / taken};
}

// A depthwise filter [h, w, c, multiplier] is, element for element, the grouped [h, w, 1, c * multiplier].
Value core_filter_shape(const OpNode& node, const Values& sizes) {
  return make_shape(is_depthwise(node) ? Values{sizes[0], sizes[1], index(1), sizes[2] * sizes[3]} : sizes);
}

Value core_filter(const OpNode& node, Value filter) {
  return is_depthwise(node) ? reshape(filter, core_filter_shape(node, sizes_of(filter))) : filter;
}

Value convolve(const OpNode& node, Value channels_last, Value filter) {
  const Conv conv = forward_of(node, size_of(channels_last, -1), sizes_of(filter));
  return apply(conv, {channels_last, core_filter(node, filter)});
}

Values lower_conv(const OpNode& node) {
  if (node.text("filter_format", "HWIO") != "HWIO") unsupported("only the filter format HWIO is supported");
  const Value y = convolve(node, image(node, node[0], "the input"), node[1]);
  return {Layout(node).from_core(apply_fused_ops(node, y))};
}

Values lower_batched_conv(const OpNode& node) {
  const Value x = node[0];
  const int batch_rank = x.rank() - spatial_rank(node) - 1;
  if (batch_rank < 0 || batch_rank != node.integer("batch_dims", 1)) {
    fail("the ranks of the input and the filter do not suit batch_dims");
  }
  const Layout layout(node);
  const Value y = layout.from_core(convolve(node, layout.to_core(merge_axes(x, 0, batch_rank)), node[1]));
  return {reshape(y, make_shape({shape_of(x, 0, batch_rank), shape_of(y, 1, y.rank())}))};
}

// Some versions of the gradient ops take a tensor where the others take its shape.
Values sizes_from(Value tensor_or_shape) {
  return tensor_or_shape.rank() == 1 ? elements_of(tensor_or_shape) : sizes_of(tensor_or_shape);
}

Values lower_backprop_input(const OpNode& node) {
  const Layout layout(node);
  const Value filter = with_rank(node[1], spatial_rank(node) + 2, "the filter");
  const Value dy = image(node, node[2], "the gradient");
  Values sizes = layout.to_core(sizes_from(node[0]));
  if (sizes.size() == 2) sizes = {size_of(dy, 0), sizes[0], sizes[1], size_of(filter, 2)};
  if (sizes.size() != dy.rank()) fail("input_sizes must have {} entries, not {}", dy.rank(), sizes.size());
  const Conv forward = forward_of(node, sizes.back(), sizes_of(filter));
  return {
      layout.from_core(apply(ConvTranspose{forward}, {dy, core_filter(node, filter), make_shape(sizes)}))};
}

Values lower_backprop_filter(const OpNode& node) {
  const Value x = image(node, node[0], "the input");
  const Value dy = image(node, node[2], "the gradient");
  const Values sizes = sizes_from(node[1]);
  const Conv forward = forward_of(node, size_of(x, -1), sizes);
  return {
      reshape(apply(ConvFilterGrad{forward}, {x, dy, core_filter_shape(node, sizes)}), make_shape(sizes))};
}

Values lower_dilation(const OpNode& node) {
  const Window window =
      window_of(node, spatial_attribute(node, "strides", 2), spatial_attribute(node, "rates", 2));
  return {apply(Dilate{window}, {with_rank(node[0], 4, "the input"), with_rank(node[1], 3, "the filter")})};
}

Values lower_patches(const OpNode& node) {
  const int rank = node.op() == "ExtractImagePatches" ? 2 : 3;
  const Value x = with_rank(node[0], rank + 2, "the input");
  const Window window = window_of(node, spatial_attribute(node, "strides", rank),
                                  rank == 2 ? spatial_attribute(node, "rates", rank) : Shape{});
  const Value patches =
      extract_windows(x, spatial_attribute(node, "ksizes", rank), window, scalar(x.dtype(), 0));
  return {merge_axes(patches, rank + 1, rank + 3)};
}

Value resize(Value x, Value size, Resample how) {
  with_rank(x, 4, "the images");
  if (how.method == Resample::Method::Linear) x = cast(x, DType::F32);
  return apply(how, {x, reshape(make_shape({with_rank(size, 1, "the size")}), indices({2}))});
}

Resample resampling_of(const OpNode& node) {
  using Grid = Resample::Grid;
  const bool corners = node.flag("align_corners", false);
  const bool centres = node.flag("half_pixel_centers", false);
  if (corners && centres) fail("align_corners and half_pixel_centers exclude each other");
  return {node.op().starts_with("ResizeBilinear") ? Resample::Method::Linear : Resample::Method::Nearest,
          corners   ? Grid::AlignCorners
          : centres ? Grid::HalfPixel
                    : Grid::Legacy};
}

Values lower_resize(const OpNode& node) { return {resize(node[0], node[1], resampling_of(node))}; }

// Resizing is linear along each axis, and resizing the identity matrix gives its weights.
Values lower_resize_grad(const OpNode& node) {
  const Value original = node[1];
  const bool is_image = node.op() == "ResizeBilinearGrad";
  const Values sizes =
      is_image ? elements_of(shape_of(with_rank(original, 4, "the image"), 1, 3)) : elements_of(original);
  if (sizes.size() != 2) fail("the size must have two elements");
  Value gradient = widen(with_rank(node[0], 4, "the gradient"));
  for (int axis = 1; axis <= 2; ++axis) {
    const Value size = sizes[axis - 1];
    const Value identity = expand_dims(cast(equal(align_left(iota(size), 3), iota(size)), DType::F32), 0);
    const Value weights =
        resize(identity, make_shape({size_of(gradient, axis), index(1)}), resampling_of(node));
    const Value matrix = cast(merge_axes(weights, 0, 3), gradient.dtype());
    gradient = move_axis(matmul(move_axis(gradient, axis, -1), matrix), -1, axis);
  }
  return {cast(gradient, is_image ? original.dtype() : node[0].dtype())};
}

// What TensorFlow's optimize_for_inference makes of [ResizeBilinear,] MirrorPad and Conv2D.
Values lower_padded_conv(const OpNode& node) {
  Value x = with_rank(node[0], 4, "the input");
  const int resized = node.op() == "FusedResizeAndPadConv2D" ? 1 : 0;
  if (resized) {
    const auto grid =
        node.flag("resize_align_corners", false) ? Resample::Grid::AlignCorners : Resample::Grid::Legacy;
    x = cast(resize(x, node[1], {Resample::Method::Linear, grid}), x.dtype());
  }
  const auto mode = node.text("mode") == "REFLECT" ? Pad::Mode::Reflect : Pad::Mode::Symmetric;
  return {convolve(node, pad(x, node[1 + resized], scalar(x.dtype(), 0), mode), node[2 + resized])};
}

constexpr OpEntry kOps[] = {
    {"Conv2D Conv3D DepthwiseConv2dNative _FusedConv2D _FusedDepthwiseConv2dNative", lower_conv},
    {"Conv", lower_batched_conv},
    {"Conv2DBackpropInput Conv2DBackpropInputV2 Conv3DBackpropInput Conv3DBackpropInputV2 "
     "DepthwiseConv2dNativeBackpropInput",
     lower_backprop_input},
    {"Conv2DBackpropFilter Conv2DBackpropFilterV2 Conv3DBackpropFilter Conv3DBackpropFilterV2 "
     "DepthwiseConv2dNativeBackpropFilter",
     lower_backprop_filter},
    {"FusedPadConv2D FusedResizeAndPadConv2D", lower_padded_conv},
    {"Dilation2D", lower_dilation},
    {"ExtractImagePatches ExtractVolumePatches", lower_patches},
    {"ResizeBilinear ResizeNearestNeighbor", lower_resize},
    {"ResizeBilinearGrad ResizeNearestNeighborGrad", lower_resize_grad},
};

}  // namespace

OpTable convolution_ops() { return kOps; }

}  // namespace thaw::tf
