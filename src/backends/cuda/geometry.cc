#include "backends/cuda/geometry.h"

#include "base/error.h"

namespace thaw::cuda {
namespace {

std::optional<Geometry> slide(const Shape& input, const Shape& output, const Shape& size,
                              const ir::Window& window, int64_t groups) {
  constexpr int64_t kMaxReach = 1 << 24;
  const int count = static_cast<int>(input.size()) - 2;
  if (count > 3) return {};
  Geometry g{.batch = input[0], .channels = input.back(), .filters = output.back(), .groups = groups};
  for (int i = 0; i < count; ++i) {
    Geometry::Axis& axis = g.axes[i + 3 - count];
    axis = {input[i + 1],      output[i + 1],       size[i],
            window.strides[i], window.dilations[i], window.extent(i, input[i + 1], size[i]).pad_before};
    if (std::max({axis.input, axis.size, axis.stride, axis.dilation, axis.pad}) > kMaxReach ||
        std::max(axis.size * axis.dilation, axis.output * axis.stride) > kMaxReach || g.taps() > kMaxReach) {
      return {};
    }
  }
  return g;
}

}  // namespace

bool Geometry::is_pointwise() const {
  return std::ranges::all_of(
      axes, [](const Axis& a) { return a.size == 1 && a.stride == 1 && a.pad == 0 && a.input == a.output; });
}

std::string Geometry::type_name() const {
  std::string name = fmt::format("Window<{}, ", batch);
  for (const Axis& a : axes)
    name +=
        fmt::format("Axis<{}, {}, {}, {}, {}, {}>, ", a.input, a.output, a.size, a.stride, a.dilation, a.pad);
  return name + fmt::format("{}, {}, {}>", channels, filters, groups);
}

std::optional<Geometry> geometry_of(const ir::Node& node) {
  const auto convolution = [](const ir::Conv& op, const Shape& x, const Shape& filter, const Shape& y) {
    return slide(x, y, filter, op.window, op.groups);
  };
  const auto pool = [](const ir::Pool& op, const Shape& x, const Shape& y) {
    return slide(x, y, op.size, op.window, 1);
  };
  const Shape &first = node.inputs[0].shape(), &result = node.types[0].shape;
  if (const auto* op = node.op.get_if<ir::Pool>()) return pool(*op, first, result);
  const Shape& second = node.inputs[1].shape();
  switch (node.kind()) {
    case ir::Kind::Conv: return convolution(node.op.get<ir::Conv>(), first, second, result);
    case ir::Kind::ConvTranspose:
      return convolution(node.op.get<ir::ConvTranspose>().forward, result, second, first);
    case ir::Kind::ConvFilterGrad:
      return convolution(node.op.get<ir::ConvFilterGrad>().forward, first, result, second);
    case ir::Kind::PoolGrad: return pool(node.op.get<ir::PoolGrad>().forward, first, second);
    case ir::Kind::Dilate: return slide(first, result, second, node.op.get<ir::Dilate>().window, 1);
    default: return slide(first, result, {1, 1}, {{1, 1}, {1, 1}, true}, 1);
  }
}

}  // namespace thaw::cuda
