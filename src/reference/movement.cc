// The ops that only move elements.

#include <cstring>

#include "base/convert.h"
#include "base/error.h"
#include "base/memory_limit.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

struct Axis {
  int64_t size;
  int64_t source;  // Strides.
  int64_t target;
};

template <size_t kBytes>
void copy_bytes(const Axis& run, const std::byte* from, std::byte* to) {
  constexpr auto kSize = static_cast<int64_t>(kBytes);
  for (int64_t i = 0; i < run.size; ++i)
    std::memcpy(to + i * run.target * kSize, from + i * run.source * kSize, kBytes);
}

void copy_along(const Axis& run, const Tensor& from, int64_t source, Tensor& to, int64_t target) {
  if (from.dtype() == DType::String) {
    const std::string* in = from.data<std::string>() + source;
    std::string* out = to.data<std::string>() + target;
    for (int64_t i = 0; i < run.size; ++i) out[i * run.target] = claimed(in[i * run.source]);
    return;
  }
  const size_t bytes = size_of(from.dtype());
  const std::byte* in = from.bytes() + source * bytes;
  std::byte* out = to.bytes() + target * bytes;
  if (run.source == 1 && run.target == 1) {
    std::copy_n(in, run.size * bytes, out);
    return;
  }
  switch (bytes) {
    case 1: return copy_bytes<1>(run, in, out);
    case 2: return copy_bytes<2>(run, in, out);
    case 4: return copy_bytes<4>(run, in, out);
    case 8: return copy_bytes<8>(run, in, out);
    default: return copy_bytes<16>(run, in, out);
  }
}

// Innermost first, without axes of size 1, and with neighbours that are contiguous on both sides made one.
std::vector<Axis> merged_axes(const Shape& shape, const View& source, const View& target) {
  std::vector<Axis> axes;
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    const Axis axis{shape[i], source.strides[i], target.strides[i]};
    Axis* inner = axes.empty() ? nullptr : &axes.back();
    if (inner && axis.source == inner->size * inner->source && axis.target == inner->size * inner->target) {
      inner->size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

Tensor materialize(const Tensor& x, const View& view, const Shape& shape) {
  Tensor result(x.dtype(), shape);
  copy_strided(shape, x, view, result, {strides_of(shape)});
  return result;
}

View slice_view(const Tensor& x, const Tensor& starts, const Shape& steps, const Shape& sizes) {
  View view{strides_of(x.shape())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    view.offset += starts.data<int64_t>()[axis] * view.strides[axis];
    view.strides[axis] *= sizes[axis] > 1 ? steps[axis] : 0;  // A step that is never taken may be huge.
  }
  return view;
}

int64_t count_of(const Shape& shape, size_t begin, size_t end) {
  return element_count(std::span(shape).subspan(begin, end - begin));
}

// Calls visit(number, offset in x, size) for each slice that a row of `indices` addresses.
void for_each_addressed(const Tensor& x, const Tensor& indices, bool skip_negative,
                        FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  const Shape coordinates = to_integers(indices), strides = strides_of(x.shape());
  const int64_t depth = indices.dim(-1), size = count_of(x.shape(), depth, x.rank());
  const int64_t count = count_of(indices.shape(), 0, indices.rank() - 1);
  if (depth == 0 && size == 0) return;  // Only then can the count be more than any tensor holds.
  for (int64_t i = 0; i < count; ++i) {
    const auto row = std::span(coordinates).subspan(i * depth, depth);
    if (skip_negative && !is_static(row)) continue;
    int64_t offset = 0;
    for (int axis = 0; axis < depth; ++axis) {
      expect_index(row[axis], x.dim(axis));
      offset += row[axis] * strides[axis];
    }
    visit(i, offset, size);
  }
}

}  // namespace

void expect_index(int64_t index, int64_t size) {
  if (index < 0 || index >= size) fail("index {} is out of range for an axis of size {}", index, size);
}

void copy_strided(const Shape& shape, const Tensor& from, const View& source, Tensor& to,
                  const View& target) {
  if (element_count(shape) == 0) return;
  const std::vector<Axis> axes = merged_axes(shape, source, target);
  // A transposing copy goes in bands, so that the cache lines which one run touches serve the next too.
  constexpr int64_t kBand = 64;
  const Axis& inner = axes[0];
  const int64_t band = std::abs(inner.source) > 4 ? kBand : inner.size;
  Shape position(axes.size());
  for (int64_t first = 0; first < inner.size; first += band) {
    const Axis run{std::min(band, inner.size - first), inner.source, inner.target};
    int64_t in = source.offset + first * inner.source, out = target.offset + first * inner.target;
    for (size_t axis = 0; axis < axes.size();) {
      copy_along(run, from, in, to, out);
      for (axis = 1; axis < axes.size(); ++axis) {
        const bool wraps = ++position[axis] == axes[axis].size;
        const int64_t move = wraps ? 1 - axes[axis].size : 1;
        in += move * axes[axis].source;
        out += move * axes[axis].target;
        if (!wraps) break;
        position[axis] = 0;
      }
    }
  }
}

void copy_run(int64_t count, const Tensor& from, int64_t source, Tensor& to, int64_t target) {
  copy_along({count, 1, 1}, from, source, to, target);
}

Tensor writable(Tensor tensor) { return tensor.is_exclusive() ? std::move(tensor) : tensor.clone(); }

Tensor transpose(const Tensor& x, const std::vector<int>& permutation) {
  const Shape strides = strides_of(x.shape());
  Shape shape;
  View view;
  for (int axis : permutation) {
    shape.push_back(x.dim(axis));
    view.strides.push_back(strides[axis]);
  }
  return materialize(x, view, shape);
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.size() == element_count(shape)) return x.reshaped(shape);
  View view{strides_of(x.shape())};
  for (int axis = 0; axis < x.rank(); ++axis) view.strides[axis] *= x.dim(axis) != 1;
  view.strides.insert(view.strides.begin(), shape.size() - x.rank(), 0);
  return materialize(x, view, shape);
}

Tensor slice(const Tensor& x, const Tensor& starts, const Shape& steps, const Shape& shape) {
  return materialize(x, slice_view(x, starts, steps, shape), shape);
}

Tensor update_slice(Tensor x, const Tensor& update, const Tensor& starts, const Shape& steps) {
  if (update.size() == 0) return x;
  x = writable(std::move(x));
  copy_strided(update.shape(), update, {strides_of(update.shape())}, x,
               slice_view(x, starts, steps, update.shape()));
  return x;
}

Tensor concat(std::span<const Tensor> parts, int axis, const Shape& shape) {
  Tensor result(parts[0].dtype(), shape);
  View target{strides_of(shape)};
  for (const Tensor& part : parts) {
    copy_strided(part.shape(), part, {strides_of(part.shape())}, result, target);
    target.offset += part.dim(axis) * target.strides[axis];
  }
  return result;
}

Tensor pad(const Tensor& x, const Tensor& paddings, const Tensor& fill, ir::Pad::Mode mode,
           const Shape& shape) {
  const Shape strides = strides_of(shape);
  const auto* margins = paddings.data<int64_t>();
  Tensor result = materialize(fill, {Shape(shape.size())}, shape);
  View inside{strides};
  for (int axis = 0; axis < x.rank(); ++axis) inside.offset += margins[2 * axis] * strides[axis];
  copy_strided(x.shape(), x, {strides_of(x.shape())}, result, inside);
  if (mode == ir::Pad::Mode::Constant) return result;

  // Each axis mirrors whole slabs, so the corners come right once the last one has.
  const int64_t edge = mode == ir::Pad::Mode::Reflect;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto mirror = [&](int64_t count, int64_t source, int64_t target) {
      Shape slab = shape;
      slab[axis] = count;
      View backwards{strides, source * strides[axis]};
      backwards.strides[axis] *= -1;
      copy_strided(slab, result, backwards, result, {strides, target * strides[axis]});
    };
    const int64_t before = margins[2 * axis], end = before + x.dim(axis);
    mirror(before, 2 * before - 1 + edge, 0);
    mirror(margins[2 * axis + 1], end - 1 - edge, end);
  }
  return result;
}

Tensor gather(const Tensor& x, const Tensor& indices, const ir::Gather& op, const Shape& shape) {
  const Shape positions = to_integers(indices);
  const int64_t batches = count_of(x.shape(), 0, op.batch_dims), rows = count_of(x.shape(), 0, op.axis);
  const int64_t size = x.dim(op.axis), inner = count_of(x.shape(), op.axis + 1, x.rank());
  const int64_t per_batch = indices.size() / batches;
  for (int64_t position : positions) expect_index(position, size);

  Tensor result(x.dtype(), shape);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t* chosen = &positions[row / (rows / batches) * per_batch];
    for (int64_t i = 0; i < per_batch; ++i) {
      copy_run(inner, x, (row * size + chosen[i]) * inner, result, (row * per_batch + i) * inner);
    }
  }
  return result;
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, const Shape& shape) {
  Tensor result(x.dtype(), shape);
  for_each_addressed(x, indices, false, [&](int64_t i, int64_t offset, int64_t size) {
    copy_run(size, x, offset, result, i * size);
  });
  return result;
}

Tensor scatter(Tensor x, const Tensor& indices, const Tensor& updates, const ir::Scatter& op) {
  const DType dtype = x.dtype(), working = op.combine ? working_type(dtype) : dtype;
  if (working != dtype) x = convert(x, working);
  x = writable(std::move(x));
  const Tensor source = convert(updates, working);
  const size_t bytes = size_of(working);
  for_each_addressed(x, indices, op.skip_negative, [&](int64_t i, int64_t offset, int64_t size) {
    if (!op.combine) return copy_run(size, source, i * size, x, offset);
    std::byte* target = x.bytes() + offset * bytes;
    run_binary(*op.combine, {dtype, size, target, 1, source.bytes() + i * size * bytes, 1, target});
  });
  return convert(x, dtype);
}

}  // namespace thaw::reference
