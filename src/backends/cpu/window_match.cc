#include "backends/cpu/window_match.h"

#include "backends/cpu/step.h"
#include "base/convert.h"

namespace thaw::cpu {

std::optional<Geometry> window_geometry(const Shape& image, const Shape& result,
                                        std::span<const int64_t> kernel, const ir::Window& window,
                                        int64_t groups) {
  const int axes = static_cast<int>(image.size()) - 2;
  if (axes > 3) return {};
  Geometry g{
      .batch = image[0], .input_channels = image.back(), .output_channels = result.back(), .groups = groups};
  for (int axis = 0; axis < axes; ++axis) {
    const int to = axis + 3 - axes;
    g.input[to] = image[axis + 1];
    g.output[to] = result[axis + 1];
    g.kernel[to] = kernel[axis];
    g.strides[to] = window.strides[axis];
    g.dilations[to] = kernel[axis] > 1 ? window.dilations[axis] : 1;
    g.pad_before[to] = window.extent(axis, g.input[to], kernel[axis]).pad_before;
    // Far beyond any real layer's, and small enough that no address can overflow.
    const int64_t reach = std::max({g.strides[to], (kernel[axis] - 1) * g.dilations[to], g.pad_before[to]});
    if (reach > (1 << 16)) return {};
  }
  return g;
}

// Padding means nothing to a pool, so the taps that never leave it are dropped. A vast window then costs no
// more than one that spans the image.
std::optional<Geometry> pool_geometry(const Shape& image, const Shape& result, const ir::Pool& pool) {
  std::optional<Geometry> g = window_geometry(image, result, pool.size, pool.window, image.back());
  if (!g || !g->is_flat()) return {};
  for (int axis : {1, 2}) {
    const int64_t travel = (g->output[axis] - 1) * g->strides[axis], dilation = g->dilations[axis];
    const int64_t first = std::max<int64_t>(g->pad_before[axis] - travel, 0) / dilation;
    const int64_t end = std::min(g->kernel[axis], ceil_div(g->pad_before[axis] + g->input[axis], dilation));
    if (first >= end) continue;
    g->kernel[axis] = end - first;
    g->pad_before[axis] -= first * dilation;
  }
  return g;
}

ir::Value absorb_padding(ir::Value image, double zero, Geometry& g, Uses& uses) {
  const ir::Node& pad = *image.node;
  const auto* how = pad.op.get_if<ir::Pad>();
  if (!how || how->mode != ir::Pad::Mode::Constant || pad.types[0].rank() != 4 || !suits_kernels(pad) ||
      uses.count(pad.result()) != 1 || !uses.is_free(pad)) {
    return image;
  }
  const Tensor* paddings = pad.inputs[1].constant();
  const Tensor* fill = pad.inputs[2].constant();
  const Shape& bare = pad.inputs[0].shape();
  if (!paddings || !fill || to_doubles(*fill)[0] != zero || bare[0] != g.batch || bare[3] != g.input_channels)
    return image;
  for (int axis : {1, 2}) {
    const int64_t reach = (g.output[axis] - 1) * g.strides[axis] + (g.kernel[axis] - 1) * g.dilations[axis];
    if (g.pad_before[axis] != 0 || reach >= g.input[axis]) return image;
  }
  for (int64_t axis : {1, 2}) {
    g.input[axis] = bare[axis];
    g.pad_before[axis] = paddings->data<int64_t>()[2 * axis];
  }
  uses.take(pad);
  return pad.inputs[0];
}

}  // namespace thaw::cpu
