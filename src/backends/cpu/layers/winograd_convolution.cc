// Winograd convolution. A task transforms a block of tiles, and then for each panel of output channels does
// one matrix product per point and transforms the sums back, all within its core's cache.

#include <fmt/core.h>

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/panels.h"
#include "backends/cpu/layers/winograd_tiles.h"

namespace thaw::cpu {
namespace {

class WinogradConvolution final : public Layer {
 public:
  WinogradConvolution(Context& context, const Geometry& g, const Tensor& filter, Epilogue epilogue,
                      const WinogradChoice& choice)
      : Layer(g, std::move(epilogue)),
        kernels_(*choice.kernels),
        tiles_(g, kernels_),
        points_(point_count(kernels_)),
        layout_(g.output_channels, points_ * g.input_channels),
        depth_stride_(round_up(g.input_channels, layout_.gemm.lanes)),
        filter_(filter) {
    tiling_ = choice.tiling;
    const int64_t block = ceil_div(tiling_.units, tiling_.unit_blocks);
    input_stride_ = spaced(block * depth_stride_);
    sum_stride_ = spaced(block * layout_.width);

    // Otherwise the images are in some cache already, or else the transformed inputs need fetching more.
    fetches_images_ =
        g.output_pixels() * g.output_channels * kFloat > 2 * context.team.size() * context.cache_bytes &&
        points_ * input_stride_ * kFloat <= context.cache_bytes / 2;
    if (!filter.defined()) return;
    const std::string key =
        fmt::format("{} {} {}:{}", algorithm(), layout_.gemm.lanes, to_string(filter.shape()), scale_key());
    weights_ = context.weights.get(filter, key, layout_.floats(),
                                   [&](float* packed) { pack(context.team, filter.data<float>(), packed); });
  }

  bool suits(std::span<const float> filter) const override { return !needs_exact_sums(filter); }

  void pack(Team& team, const float* filter, float* packed) const override {
    team.run(ceil_div(geometry_.input_channels, kPackingStrip), [&](int64_t strip, int) {
      for (int64_t panel = 0; panel < layout_.count; ++panel)
        transform_filters(filter, strip * kPackingStrip, panel, packed);
    });
  }

  int64_t weight_bytes() const override { return layout_.floats() * kFloat; }

  Lookahead first_weights(const Tile& tile) const override {
    return first_matrix(weights_.get(), tile.first_part);
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    auto* const inputs = reinterpret_cast<float*>(scratch);
    float* const sums = inputs + points_ * input_stride_;
    const int64_t count = tile.end_unit - tile.first_unit;
    const float* const weights = weights_ ? weights_.get() : images.computed.packed;
    for (int64_t i = 0; i < count; ++i) {
      kernels_.transform_input(tiles_.input_tile(images.input, tiles_.locate(tile.first_unit + i)),
                               geometry_.input_channels, inputs + i * depth_stride_, input_stride_);
    }
    const WinogradTiles::Band outputs = tiles_.output_band(tile.first_unit, tile.end_unit);
    const Lookahead wanted[] = {
        outputs.of(images.output), outputs.of(images.gate.data ? images.gate : images.residual),
        tiles_.input_band(tile.end_unit, std::min(tile.end_unit + count, tiles_.count)).of(images.input)};
    for (int64_t panel = tile.first_part; panel < tile.end_part; ++panel) {
      // What the store needs comes with the first panel, and the next task's input with the last.
      std::array<Lookahead, 3> ahead = {};
      if (panel == tile.first_part) ahead = {wanted[0], wanted[1]};
      if (panel + 1 == tile.end_part) ahead[2] = wanted[2];
      const Lookahead then =
          tile.next_weights.bytes > 0 ? tile.next_weights : first_matrix(weights, tile.first_part);
      multiply(inputs, count, weights, panel,
               panel + 1 < tile.end_part ? first_matrix(weights, panel + 1) : then, ahead, sums);
      for (int64_t i = 0; i < count; ++i) {
        store_tile(images, tiles_.locate(tile.first_unit + i), panel, sums + i * layout_.width, scratch);
      }
    }
  }

 private:
  using Place = WinogradTiles::Place;

  std::string algorithm() const override {
    const auto& [rows, columns] = std::pair(kernels_.vertical, kernels_.horizontal);
    return fmt::format("winograd F({}x{},{}x{})", rows.outputs, columns.outputs, rows.taps, columns.taps);
  }

  size_t work_bytes() const override { return points_ * (input_stride_ + sum_stride_) * kFloat; }

  void transform_filters(const float* filter, int64_t first_row, int64_t panel, float* packed) const {
    const int64_t depth = geometry_.input_channels;
    const int64_t first = layout_.first_column(panel);
    const int64_t width = layout_.width_of(panel);
    for (int64_t c = first_row; c < std::min(depth, first_row + kPackingStrip); ++c) {
      kernels_.transform_filter(filter + c * layout_.columns + first, depth * layout_.columns,
                                epilogue_.scale.empty() ? nullptr : &epilogue_.scale[first],
                                layout_.columns_of(panel), packed + layout_.offset_of(panel) + c * width,
                                depth * width);
    }
  }

  Lookahead first_matrix(const float* weights, int64_t panel) const {
    return {weights + layout_.offset_of(panel), geometry_.input_channels * layout_.width_of(panel) * kFloat};
  }

  void multiply(const float* inputs, int64_t count, const float* weights, int64_t panel, Lookahead then,
                const std::array<Lookahead, 3>& ahead, float* sums) const {
    const int64_t floats = geometry_.input_channels * layout_.width_of(panel);
    Product product{.a_stride = depth_stride_,
                    .depth = geometry_.input_channels,
                    .panel = weights + layout_.offset_of(panel),
                    .rows = count,
                    .columns = layout_.width_of(panel)};
    for (int64_t point = 0; point < points_; ++point, product.panel += floats) {
      const bool last = point + 1 == points_;
      product.a = inputs + point * input_stride_;
      product.store = {.out = sums + point * sum_stride_, .out_stride = layout_.width, .in_cache = true};
      product.next_b = last ? then : Lookahead{product.panel + floats, floats * kFloat};
      product.next_a = {last ? inputs : product.a + input_stride_, count * depth_stride_ * kFloat};
      if (fetches_images_) product.next_a = ahead[point % 3].part(point / 3, ceil_div(points_, 3));
      layout_.gemm.multiply(product);
    }
  }

  void store_tile(const Images& images, Place place, int64_t panel, const float* sums,
                  std::byte* scratch) const {
    const int64_t y = tiles_.rows.first_output(place.row);
    const int64_t x = tiles_.columns.first_output(place.column);
    const int64_t corner = tiles_.corner(place);
    const int64_t first = layout_.first_column(panel);
    const int64_t channels = layout_.columns_of(panel);
    const int rows = tiles_.rows.outputs(place.row);
    const int columns = tiles_.columns.outputs(place.column);
    const int64_t row_step = tiles_.rows.dilation * tiles_.columns.output;

    const int64_t stored =
        kernels_.transform_output(sums, sum_stride_, channels, store_at(images, corner, first),
                                  {rows, columns, row_step, tiles_.columns.dilation});
    if (stored == channels && !epilogue_.activation) return;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        const Store store = store_at(images, corner + i * row_step + j * tiles_.columns.dilation, first);
        convolve_pixel(images, place.image, y + i * tiles_.rows.dilation, x + j * tiles_.columns.dilation,
                       first + stored, channels - stored, store.from_channel(stored));
        activate(store, 1, channels, scratch);
      }
    }
  }

  // The direct sum, for tiles with a NaN or an infinity, which must reach only the windows that hold it.
  void convolve_pixel(const Images& images, int64_t image, int64_t y, int64_t x, int64_t first, int64_t count,
                      const Store& store) const {
    if (count == 0) return;
    const Geometry& g = geometry_;
    float sums[kMaxPanelWidth] = {};
    const float* weights = (weights_ ? filter_.data<float>() : images.computed.filter) + first;
    for (int64_t tap = 0; tap < volume(g.kernel); ++tap) {
      const float* pixel = pixel_under(g, images.input, image, y, x, tap / g.kernel[2], tap % g.kernel[2]);
      for (int64_t c = 0; c < g.input_channels; ++c, weights += g.output_channels) {
        const float value = pixel ? pixel[c] : 0;
        for (int64_t k = 0; k < count; ++k) sums[k] += value * weights[k];
      }
    }
    store_sums(sums, first, count, store);
  }

  const WinogradKernels& kernels_;
  WinogradTiles tiles_;
  int64_t points_;
  PanelLayout layout_;
  int64_t depth_stride_;
  int64_t input_stride_;
  int64_t sum_stride_;
  bool fetches_images_;
  Tensor filter_;
  std::shared_ptr<const float> weights_;
};

// Until the last thread is done. Larger blocks read the weights less often, but spill from the cache.
double estimate_cycles(const Context& context, const Geometry& g, int64_t points, const Tiling& tiling) {
  constexpr double kSharedCacheBytesPerCycle = 4.5;
  constexpr double kCyclesToTransformVector = 4;
  constexpr double kCyclesToStartTile = 8;

  const double lanes = gemm_kernels().lanes;
  const double tiles = ceil_div(tiling.units, tiling.unit_blocks);
  const double panels = ceil_div(tiling.parts, tiling.part_blocks);
  const double depth = round_up(g.input_channels, gemm_kernels().lanes);
  const double width = static_cast<double>(round_up(g.output_channels, gemm_kernels().lanes)) / tiling.parts;

  const double weights = points * depth * width * panels * kFloat;
  const double inputs = points * tiles * depth * kFloat;
  const double sums = points * tiles * width * kFloat;
  const double room = 0.8 * context.cache_bytes;
  const auto spill = [&](double bytes) { return std::clamp(bytes / room - 1, 0.0, 1.0); };

  const double slowdown = width == lanes ? 1.4 : 1.1;
  const double arithmetic =
      slowdown * points * tiles * panels * (width / lanes) * (g.input_channels + kCyclesToStartTile) / 2;
  const double missed = spill(inputs + sums + weights / panels);
  const double traffic =
      (spill(inputs + sums + weights) * weights + missed * inputs * panels) / kSharedCacheBytesPerCycle;
  const double transforms = points * tiles * (depth + width * panels) / lanes * kCyclesToTransformVector *
                            (1 + spill(inputs + sums) + 0.5 * missed);

  const double first = std::max({arithmetic, traffic, weights / kMemoryBytesPerCycle});
  const double later = std::max(arithmetic, traffic);
  const int64_t rounds = ceil_div(tiling.tasks(), context.team.size());
  return first + (rounds - 1) * later + rounds * transforms;
}

}  // namespace

std::optional<WinogradChoice> choose_winograd(const Context& context, const Geometry& g) {
  if (!g.is_flat() || volume(g.strides) != 1 || g.groups != 1) return {};
  std::optional<WinogradChoice> best;
  const int64_t threads = context.team.size();
  const int64_t panels = PanelLayout(g.output_channels, 1).count;
  for (const WinogradKernels& kernels : winograd_kernels()) {
    if (kernels.vertical.taps != g.kernel[1] || kernels.horizontal.taps != g.kernel[2]) continue;
    const int64_t tiles = WinogradTiles(g, kernels).count;
    for (int64_t splits = 1; splits <= std::min(panels, threads); splits *= 2) {
      for (int64_t block : {6, 12, 18, 24, 36, 48, 72, 96, 144}) {
        const int64_t blocks = std::min(round_up(ceil_div(tiles, block), ceil_div(threads, splits)), tiles);
        const Tiling tiling{tiles, panels, blocks, splits, /*parts_outermost=*/true};
        const double cycles = estimate_cycles(context, g, point_count(kernels), tiling);
        if (!best || cycles < best->cycles) best = {&kernels, tiling, cycles};
      }
    }
  }
  return best;
}

std::unique_ptr<Layer> make_winograd_convolution(Context& context, const Geometry& geometry,
                                                 const Tensor& filter, Epilogue epilogue,
                                                 const WinogradChoice& choice) {
  return std::make_unique<WinogradConvolution>(context, geometry, filter, std::move(epilogue), choice);
}

}  // namespace thaw::cpu
