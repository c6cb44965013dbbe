#pragma once

// The pointers through which a product reads the windows of a convolution where they lie.

#include "backends/cpu/layers/layer.h"
#include "base/memory.h"

namespace thaw::cpu {

// A pixel of a batch of images, which steps through them in memory order.
struct Cursor {
  Cursor(const Spatial& sizes, int64_t pixel)
      : sizes(sizes),
        image(pixel / volume(sizes)),
        at{pixel / (sizes[1] * sizes[2]) % sizes[0], pixel / sizes[2] % sizes[1], pixel % sizes[2]} {}

  int64_t left_in_row() const { return sizes[2] - at[2]; }

  void next_row() {
    at[2] = 0;
    if (++at[1] < sizes[1]) return;
    at[1] = 0;
    if (++at[0] < sizes[0]) return;
    at[0] = 0;
    ++image;
  }

  Spatial sizes;
  int64_t image;
  Spatial at;
};

inline bool inside(int64_t position, int64_t size) { return position >= 0 && position < size; }

// The first pixel of a row, or -1 if the row lies in the padding.
inline int64_t row_start(const Spatial& sizes, int64_t image, int64_t z, int64_t y) {
  return inside(z, sizes[0]) && inside(y, sizes[1]) ? ((image * sizes[0] + z) * sizes[1] + y) * sizes[2] : -1;
}

// Pointers to `count` pixels of a row, `step` apart from column x on. In the padding they are `zeros`.
template <class Element>
void point_at_pixels(const Pixels& input, int64_t row, int64_t width, int64_t x, int64_t step, int64_t count,
                     const Element* zeros, const Element** out) {
  int64_t i = 0;
  for (; i < count && (row < 0 || x + i * step < 0); ++i) *out++ = zeros;
  for (; count > i && x + (count - 1) * step >= width; --count) out[count - 1 - i] = zeros;
  if (i == count) return;
  const Element* first = input.at<Element>(row + x + i * step);
  const int64_t stride = step * input.stride;
  for (int64_t j = 0; j < count - i; ++j) out[j] = first + j * stride;
}

// A window is read as several runs of elements. The table has a row of pointers for each run.
template <class Element>
class WindowTable {
 public:
  WindowTable(const Geometry& g, Element padding)
      : geometry_(g),
        joins_columns_(g.kernel[2] > 1 && g.dilations[2] == 1 && g.groups == 1 && g.input_channels < 16),
        runs_(volume(g.kernel) / (joins_columns_ ? g.kernel[2] : 1)),
        run_depth_(g.input_channels / g.groups * (joins_columns_ ? g.kernel[2] : 1)),
        zeros_(run_depth_ * g.groups, padding) {}

  int64_t runs() const { return runs_; }
  int64_t run_depth() const { return run_depth_; }

  // Where in a filter each run's weights start.
  std::vector<int64_t> run_offsets() const {
    std::vector<int64_t> offsets(runs_);
    for (int64_t run = 0; run < runs_; ++run) offsets[run] = run * run_depth_ * geometry_.output_channels;
    return offsets;
  }

  size_t scratch_bytes(int64_t pixels) const {
    if (geometry_.is_pointwise()) return 0;
    return round_up(runs_ * pixels * (sizeof(Element*) + (joins_columns_ ? run_depth_ * sizeof(Element) : 0)),
                    kCacheLine);
  }

  const Element* const* build(const Pixels& input, int64_t first, int64_t count, std::byte* scratch) const {
    const Geometry& g = geometry_;
    auto* const table = reinterpret_cast<const Element**>(scratch);
    auto* spare = reinterpret_cast<Element*>(table + runs_ * count);
    Cursor cursor(g.output, first);
    for (int64_t done = 0; done < count; cursor.next_row()) {
      const int64_t length = std::min(cursor.left_in_row(), count - done);
      const int64_t left = cursor.at[2] * g.strides[2] - g.pad_before[2];
      const Element** out = table + done;
      for (int64_t kz = 0; kz < g.kernel[0]; ++kz) {
        for (int64_t ky = 0; ky < g.kernel[1]; ++ky) {
          const int64_t z = cursor.at[0] * g.strides[0] - g.pad_before[0] + kz * g.dilations[0];
          const int64_t row =
              row_start(g.input, cursor.image, z, g.top_row(cursor.at[1]) + ky * g.dilations[1]);
          for (int64_t kx = 0; kx < (joins_columns_ ? 1 : g.kernel[2]); ++kx, out += count) {
            point_at_pixels(input, row, g.input[2], left + kx * g.dilations[2], g.strides[2], length,
                            zeros_.data(), out);
            if (joins_columns_ && row >= 0) spare = copy_broken_runs(input, row, left, length, spare, out);
          }
        }
      }
      done += length;
    }
    return table;
  }

 private:
  // A run that crosses into the padding, or whose pixels do not adjoin, is read from a copy.
  Element* copy_broken_runs(const Pixels& input, int64_t row, int64_t x, int64_t count, Element* spare,
                            const Element** out) const {
    const Geometry& g = geometry_;
    const int64_t last_whole = input.stride == g.input_channels ? g.input[2] - g.kernel[2] : -1;
    if (x >= 0 && x + (count - 1) * g.strides[2] <= last_whole) return spare;
    for (int64_t i = 0; i < count; ++i, x += g.strides[2]) {
      if (x >= 0 && x <= last_whole) continue;
      out[i] = spare;
      for (int64_t column = x; column < x + g.kernel[2]; ++column) {
        spare = std::copy_n(inside(column, g.input[2]) ? input.at<Element>(row + column) : zeros_.data(),
                            g.input_channels, spare);
      }
    }
    return spare;
  }

  Geometry geometry_;
  bool joins_columns_;  // With few channels, a run is a whole row of the window and not one pixel.
  int64_t runs_;
  int64_t run_depth_;
  std::vector<Element> zeros_;
};

}  // namespace thaw::cpu
