#include "frontends/tensorflow/ops/window.h"

#include <limits>

namespace thaw::tf {
namespace {

using namespace ir;

// Products of two entries must not overflow.
constexpr int64_t kMaxEntry = std::numeric_limits<int32_t>::max();

void read_explicit_paddings(const OpNode& node, Window& window) {
  const Shape& pairs = node.list("explicit_paddings").integers;
  const size_t rank = window.strides.size() + 2;
  if (pairs.size() != 2 * rank)
    fail("explicit_paddings needs {} entries, but is {}", 2 * rank, to_string(pairs));
  for (int side = 0; side < 2; ++side) {
    Shape list;
    for (size_t axis = 0; axis < rank; ++axis) list.push_back(pairs[2 * axis + side]);
    list = Layout(node).to_core(list);
    if (list.front() != 0 || list.back() != 0)
      fail("explicit_paddings must not pad the batch or the channels");
    if (std::ranges::min(list) < 0 || std::ranges::max(list) > kMaxEntry) {
      fail("explicit_paddings is out of range: {}", to_string(pairs));
    }
    (side == 0 ? window.pad_before : window.pad_after).assign(list.begin() + 1, list.end() - 1);
  }
}

// [output, cell]: where along one axis each cell of each window lies, which may be outside [0, length).
Value cell_positions(Value length, int64_t size, const Window& window, int axis) {
  const Value stride = index(window.strides[axis]);
  const Value span = index((size - 1) * window.dilations[axis] + 1);
  Value count;
  Value before = index(window.pad_before[axis]);
  if (window.same) {
    count = (length + stride - 1) / stride;
    before = maximum((count - 1) * stride + span - length, 0) / 2;
  } else {
    count = (length + before + index(window.pad_after[axis]) - span + stride) / stride;
    check(count >= 0, "the window is larger than the input");
  }
  return expand_dims(iota(count) * stride - before, 1) + iota(index(size)) * index(window.dilations[axis]);
}

}  // namespace

Shape spatial_entries(const Shape& list, int spatial_rank, std::string_view what) {
  if (list.size() != spatial_rank + 2) {
    fail("{} must have {} entries, but is {}", what, spatial_rank + 2, to_string(list));
  }
  if (list.front() != 1 || list.back() != 1) fail("{} must be 1 for the batch and the channels", what);
  if (std::ranges::min(list) < 1 || std::ranges::max(list) > kMaxEntry) {
    fail("{} must lie between 1 and {}", what, kMaxEntry);
  }
  return {list.begin() + 1, list.end() - 1};
}

Shape spatial_attribute(const OpNode& node, std::string_view key, int spatial_rank) {
  return spatial_entries(Layout(node).to_core(node.list(key).integers), spatial_rank, key);
}

Window window_of(const OpNode& node, Shape strides, Shape dilations) {
  const size_t rank = strides.size();
  dilations.resize(rank, 1);
  const std::string padding = node.text("padding");
  Window window{std::move(strides), std::move(dilations), padding == "SAME", Shape(rank), Shape(rank)};
  if (padding == "EXPLICIT") {
    read_explicit_paddings(node, window);
  } else if (padding != "SAME" && padding != "VALID") {
    fail("{} is not a kind of padding", quote(padding));
  }
  return window;
}

// Each spatial axis is gathered into an (output, cell) pair of axes, and then the cells move together.
Value extract_windows(Value x, const Shape& size, const Window& window, Value fill) {
  const int rank = static_cast<int>(size.size());
  for (int axis = rank - 1; axis >= 0; --axis) {
    const Value length = size_of(x, axis + 1);
    const Value positions = cell_positions(length, size[axis], window, axis);
    const Value nearest = minimum(maximum(positions, 0), length - 1);
    x = gather(x, nearest, axis + 1);
    if (fill && (window.same || window.pad_before[axis] > 0 || window.pad_after[axis] > 0)) {
      x = select(align_left(equal(positions, nearest), x.rank() - axis - 1), x, fill);
    }
  }
  std::vector<int> order = {0};
  for (int axis = 0; axis < rank; ++axis) order.push_back(1 + 2 * axis);
  for (int axis = 0; axis < rank; ++axis) order.push_back(2 + 2 * axis);
  order.push_back(1 + 2 * rank);
  return merge_axes(transpose(x, order), 1 + rank, 1 + 2 * rank);
}

}  // namespace thaw::tf
