// Some axes are cut into blocks, which gives each a second, inner axis. The elements are stored as a tree
// with a level for each axis, in some order. A level holds either every position or, as in CSR, a list of
// them.

#include "frontends/tflite/files/sparsity.h"

#include "base/error.h"
#include "base/shape.h"
#include "base/stop.h"

namespace thaw::tflite {
namespace {

struct Level {
  int64_t size = 0;
  int64_t stride = 0;  // In the dense tensor.
  bool is_listed = false;
  Shape segments;  // For each node of the level above, where its part of `positions` starts.
  Shape positions;
};

// A union, whose type is in the slot before it.
Shape index_vector(io::FlatTable level, int slot) {
  const io::FlatTable holder = level.table(slot);
  switch (level.scalar<uint8_t>(slot - 1)) {
    case 1: return holder.numbers<int32_t, int64_t>(0);
    case 2: return holder.numbers<uint16_t, int64_t>(0);
    case 3: return holder.numbers<uint8_t, int64_t>(0);
    default: return {};
  }
}

void expect_layout(bool is_consistent) {
  if (!is_consistent) fail("its sparse layout does not fit its shape or its elements");
}

std::vector<Level> levels_of(io::FlatTable sparsity, const Shape& shape) {
  const std::vector<int> order = sparsity.numbers<int32_t>(0), blocked = sparsity.numbers<int32_t>(1);
  const std::vector<io::FlatTable> tables = sparsity.tables(2);
  const size_t rank = shape.size(), count = rank + blocked.size();
  expect_layout(blocked.size() <= rank && order.size() == count && tables.size() == count);

  std::vector<size_t> level_of(count, count);
  for (size_t level = 0; level < count; ++level) {
    expect_layout(order[level] >= 0 && order[level] < std::ssize(order) && level_of[order[level]] == count);
    level_of[order[level]] = level;
  }
  std::vector<Level> levels(count);
  const Shape strides = strides_of(shape);
  for (size_t axis = 0; axis < rank; ++axis) levels[level_of[axis]] = {shape[axis], strides[axis]};
  for (size_t block = 0; block < blocked.size(); ++block) {
    expect_layout(blocked[block] >= 0 && blocked[block] < std::ssize(shape));
    Level& outer = levels[level_of[blocked[block]]];
    const int64_t size = tables[level_of[rank + block]].scalar<int32_t>(1);
    expect_layout(size > 0 && outer.size % size == 0);
    levels[level_of[rank + block]] = {size, outer.stride};
    outer = {outer.size / size, outer.stride * size};
  }
  for (size_t level = 0; level < count; ++level) {
    levels[level].is_listed = tables[level].scalar<int8_t>(0) != 0;
    levels[level].segments = index_vector(tables[level], 3);
    levels[level].positions = index_vector(tables[level], 5);
    expect_layout(std::ranges::is_sorted(levels[level].segments));
  }
  return levels;
}

// `node` counts those of the level above, and `place` is where it starts in the dense tensor.
void scatter_tree(std::span<const Level> levels, int64_t node, int64_t place, const Tensor& elements,
                  Tensor& dense) {
  if (levels.empty()) {
    expect_layout(node < elements.size());
    const size_t width = size_of(dense.dtype());
    std::memcpy(dense.bytes() + place * width, elements.bytes() + node * width, width);
    return;
  }
  poll_stop();
  const Level& level = levels[0];
  const auto descend = [&](int64_t child, int64_t position) {
    expect_layout(position >= 0 && position < level.size);
    scatter_tree(levels.subspan(1), child, place + position * level.stride, elements, dense);
  };
  if (!level.is_listed) {
    for (int64_t i = 0; i < level.size; ++i) descend(node * level.size + i, i);
    return;
  }
  expect_layout(node + 1 < std::ssize(level.segments));
  const int64_t first = level.segments[node], end = level.segments[node + 1];
  expect_layout(first >= 0 && end <= std::ssize(level.positions) && end - first <= level.size);
  for (int64_t i = first; i < end; ++i) descend(i, level.positions[i]);
}

}  // namespace

Tensor densify(io::FlatTable sparsity, const Tensor& elements, const Shape& shape) {
  expect_layout(is_plain(elements.dtype()));
  Tensor dense = Tensor::zeros(elements.dtype(), shape);
  if (dense.size() > 0) scatter_tree(levels_of(sparsity, shape), 0, 0, elements, dense);
  return dense;
}

}  // namespace thaw::tflite
