#pragma once

// How Winograd's tiles cover a batch of images.

#include "backends/cpu/layers/layer.h"
#include "backends/cpu/simd/fetcher.h"

namespace thaw::cpu {

// The spacing of the points' matrices is an odd number of cache lines, so that they fall into different sets.
inline int64_t spaced(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

inline int64_t point_count(const WinogradKernels& kernels) {
  return int64_t{kernels.vertical.points()} * kernels.horizontal.points();
}

// One axis of the tiles. A dilated convolution is an ordinary one on each of several interleaved grids.
struct AxisTiles {
  AxisTiles(const Geometry& g, int axis, WinogradAxis transform)
      : transform(transform),
        dilation(g.dilations[axis]),
        input(g.input[axis]),
        output(g.output[axis]),
        pad(g.pad_before[axis]),
        count(output / (dilation * transform.outputs) * dilation +
              std::min(output % (dilation * transform.outputs), dilation)) {}

  int64_t first_output(int64_t tile) const {
    return tile / dilation * dilation * transform.outputs + tile % dilation;
  }
  int outputs(int64_t tile) const {
    return std::min<int64_t>(transform.outputs, ceil_div(output - first_output(tile), dilation));
  }

  // How many of a tile's inputs lie before a position.
  int inputs_before(int64_t tile, int64_t position) const {
    return std::min<int64_t>(ceil_div(std::max<int64_t>(position - first_output(tile) + pad, 0), dilation),
                             transform.points());
  }

  WinogradAxis transform;
  int64_t dilation, input, output, pad, count;
};

struct WinogradTiles {
  struct Place {
    int64_t image, row, column;  // The last two count tiles.
  };

  WinogradTiles(const Geometry& g, const WinogradKernels& kernels)
      : rows(g, 1, kernels.vertical),
        columns(g, 2, kernels.horizontal),
        count(g.batch * rows.count * columns.count) {}

  Place locate(int64_t unit) const {
    const auto [line, column] = std::div(unit, columns.count);
    return {line / rows.count, line % rows.count, column};
  }

  WinogradTile input_tile(const Pixels& input, Place place) const {
    WinogradTile tile{.row_stride = rows.dilation * columns.input * input.stride,
                      .pixel_stride = columns.dilation * input.stride,
                      .first_row = rows.inputs_before(place.row, 0),
                      .end_row = rows.inputs_before(place.row, rows.input),
                      .first_column = columns.inputs_before(place.column, 0),
                      .end_column = columns.inputs_before(place.column, columns.input)};
    if (tile.first_row < tile.end_row && tile.first_column < tile.end_column) {
      const int64_t y = rows.first_output(place.row) - rows.pad + tile.first_row * rows.dilation;
      const int64_t x =
          columns.first_output(place.column) - columns.pad + tile.first_column * columns.dilation;
      tile.origin = input.at((place.image * rows.input + y) * columns.input + x);
    }
    return tile;
  }

  // The first pixel of a tile's output.
  int64_t corner(Place place) const {
    return (place.image * rows.output + rows.first_output(place.row)) * columns.output +
           columns.first_output(place.column);
  }

  WinogradPatch patch(Place place) const {
    return {rows.outputs(place.row), columns.outputs(place.column), rows.dilation * columns.output,
            columns.dilation};
  }

  WinogradTile output_tile(const Pixels& output, Place place) const {
    return {.origin = output.at(corner(place)),
            .row_stride = rows.dilation * columns.output * output.stride,
            .pixel_stride = columns.dilation * output.stride,
            .end_row = rows.outputs(place.row),
            .end_column = columns.outputs(place.column)};
  }

  // The pixels of the rows that some tiles touch, where those are worth fetching ahead.
  struct Band {
    int64_t first = 0, count = 0;

    Lookahead of(const Pixels& pixels) const {
      return pixels.data ? Lookahead{pixels.at(first), count * pixels.stride * kFloat} : Lookahead{};
    }
    Fetcher of(const Pixels& pixels, int64_t channels, int64_t steps) const {
      return {pixels.at(first), count, pixels.stride, channels, steps};
    }
  };
  Band input_band(int64_t first, int64_t end) const {
    return band(first, end, {rows.input, columns.input, rows.pad, rows.transform.points()});
  }
  Band output_band(int64_t first, int64_t end) const {
    return band(first, end, {rows.output, columns.output, 0, rows.transform.outputs});
  }

  AxisTiles rows;
  AxisTiles columns;
  int64_t count;

 private:
  struct Side {
    int64_t height, width, pad, tile_rows;
  };

  Band band(int64_t first, int64_t end, Side side) const {
    // Tiles that cover little of a row would fetch mostly what they do not need.
    if (2 * (end - first) < columns.count || rows.dilation > 1) return {};
    const auto pixel = [&](int64_t unit, int64_t down) {
      const Place place = locate(unit);
      const int64_t y = std::clamp<int64_t>(rows.first_output(place.row) - side.pad + down, 0, side.height);
      return (place.image * side.height + y) * side.width;
    };
    return {pixel(first, 0), pixel(end - 1, side.tile_rows) - pixel(first, 0)};
  }
};

}  // namespace thaw::cpu
