// Winograd convolution. A task transforms a block of tiles, and then for each panel of output channels does
// one matrix product per point and transforms the sums back, all within its core's cache. Outputs that
// the transforms would round too coarsely, by the rule of runtime/winograd_rule.h, are summed directly.
//
// A volume is a batch of planes, in which the planes under the filter count as so many more channels.

#include <fmt/core.h>

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/layers/panels.h"
#include "backends/cpu/layers/scattered_convolution.h"
#include "backends/cpu/layers/winograd_tiles.h"
#include "runtime/filters.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kLargestBlock = 144;  // Of tiles.
constexpr int kMostOutputs = 16;

Geometry as_planes(Geometry g) {
  g.batch *= g.output[0];
  g.input_channels *= g.kernel[0];
  g.input[0] = g.output[0] = g.kernel[0] = 1;
  g.pad_before[0] = 0;
  return g;
}

class WinogradConvolution final : public Layer {
 public:
  WinogradConvolution(Context& context, const Geometry& g, const Tensor& filter, Epilogue epilogue,
                      const WinogradChoice& choice)
      : Layer(g, std::move(epilogue)),
        kernels_(*choice.kernels),
        tiles_(as_planes(g), kernels_),
        points_(point_count(kernels_)),
        depth_(g.kernel[0] * g.input_channels),
        layout_(g.output_channels, points_ * depth_),
        depth_stride_(round_up(depth_, layout_.gemm.lanes)),
        zeros_(std::max(g.input_channels, kMaxPanelWidth)),
        filter_(filter) {
    tiling_ = choice.tiling;
    const int64_t block = ceil_div(tiling_.units, tiling_.unit_blocks);
    input_stride_ = spaced(block * depth_stride_);
    sum_stride_ = spaced(block * layout_.width);

    // Otherwise the images are in some cache already, or else the transformed inputs need fetching more.
    fetches_images_ =
        g.is_flat() &&
        g.output_pixels() * g.output_channels * kFloat > 2 * context.threads.size() * context.cache_bytes &&
        points_ * input_stride_ * kFloat <= context.cache_bytes / 2;
    if (!filter.defined()) return;
    const std::string key =
        fmt::format("{} {} {}", algorithm(), layout_.gemm.lanes, to_string(filter.shape()));
    weights_ = context.weights.get<float>(filter, key, weight_bytes() / kFloat, [&](float* packed) {
      pack(context.threads, filter.data<float>(), packed);
    });
  }

  bool suits(std::span<const float> filter) const override {
    return runtime::suits_winograd({filter, geometry_.input_channels, geometry_.output_channels});
  }

  // The panels, and then each input channel's gain.
  void pack(const ThreadBudget& threads, const float* filter, float* packed) const override {
    const int64_t taps = geometry_.kernel[1] * geometry_.kernel[2];
    threads.parallel_for(ceil_div(depth_, kPackingStrip), [&](int64_t strip, int) {
      const int64_t first = strip * kPackingStrip, end = std::min(depth_, first + kPackingStrip);
      for (int64_t panel = 0; panel < layout_.count; ++panel)
        transform_filters(filter, first, end, panel, packed);
      for (int64_t c = first; c < end; ++c) {
        packed[layout_.floats() + c] =
            winograd::gain(energy_of(first_tap(filter, c), taps, tap_stride(), layout_.columns));
      }
    });
  }

  int64_t weight_bytes() const override { return (layout_.floats() + depth_stride_) * kFloat; }

  Lookahead first_weights(const Tile& tile) const override {
    return first_matrix(weights_.get(), tile.first_part);
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    auto* const inputs = reinterpret_cast<float*>(scratch);
    float* const sums = inputs + points_ * input_stride_;
    const int64_t count = tile.end_unit - tile.first_unit;
    const float* const weights = weights_ ? weights_.get() : images.computed.packed;
    winograd::Verdict verdicts[kLargestBlock];
    for (int64_t i = 0; i < count; ++i) {
      const Place place = tiles_.locate(tile.first_unit + i);
      verdicts[i] = kernels_.transform_and_judge(
          geometry_.is_flat() ? tiles_.input_tile(images.input, place)
                              : stacked_tile(images.input, place, inputs + point_floats()),
          depth_, inputs + i * depth_stride_, input_stride_, weights + layout_.floats(), tiles_.patch(place));
    }
    const WinogradTiles::Band outputs = tiles_.output_band(tile.first_unit, tile.end_unit);
    const Lookahead wanted[] = {
        outputs.of(images.output), outputs.of(images.gate.data ? images.gate : images.residual),
        fetches_images_
            ? tiles_.input_band(tile.end_unit, std::min(tile.end_unit + count, tiles_.count)).of(images.input)
            : Lookahead{}};
    for (int64_t panel = tile.first_part; panel < tile.end_part; ++panel) {
      // What the store needs comes with the first panel, and the next task's input with the last.
      std::array<Lookahead, 3> ahead = {};
      if (panel == tile.first_part) ahead = {wanted[0], wanted[1]};
      if (panel + 1 == tile.end_part) ahead[2] = wanted[2];
      const Lookahead then =
          tile.next_weights.bytes > 0 ? tile.next_weights : first_matrix(weights, tile.first_part);
      multiply(inputs, count, weights, panel,
               panel + 1 < tile.end_part ? first_matrix(weights, panel + 1) : then, ahead, sums);
      store_block({images, layout_.first_column(panel), layout_.columns_of(panel), scratch}, tile.first_unit,
                  std::span(verdicts, count), sums);
    }
  }

 private:
  using Place = WinogradTiles::Place;
  using Pixel = ScatteredConvolution::Pixel;

  // Where one panel's outputs go.
  struct Target {
    const Images& images;
    int64_t first_channel, channels;
    std::byte* scratch;
  };

  std::string algorithm() const override {
    const auto& [rows, columns] = std::pair(kernels_.vertical, kernels_.horizontal);
    return fmt::format("winograd F({}x{},{}x{})", rows.outputs, columns.outputs, rows.taps, columns.taps);
  }

  int64_t point_floats() const { return points_ * (input_stride_ + sum_stride_); }
  size_t work_bytes() const override {
    const int64_t stacked_floats = geometry_.is_flat() ? 0 : points_ * depth_stride_;
    return (point_floats() + std::max(stacked_floats, ScatteredConvolution::kScratchFloats)) * kFloat;
  }

  int64_t tap_stride() const { return geometry_.input_channels * layout_.columns; }
  const float* first_tap(const float* filter, int64_t row) const {
    const auto [kz, channel] = std::div(row, geometry_.input_channels);
    return filter + kz * geometry_.kernel[1] * geometry_.kernel[2] * tap_stride() + channel * layout_.columns;
  }

  void transform_filters(const float* filter, int64_t first_row, int64_t end_row, int64_t panel,
                         float* packed) const {
    const int64_t width = layout_.width_of(panel);
    for (int64_t c = first_row; c < end_row; ++c) {
      kernels_.transform_filter(first_tap(filter, c) + layout_.first_column(panel), tap_stride(),
                                layout_.columns_of(panel), packed + layout_.offset_of(panel) + c * width,
                                depth_ * width);
    }
  }

  // A copy of the tile from each plane under the filter, one after another along the channels.
  WinogradTile stacked_tile(const Pixels& input, Place place, float* copy) const {
    const int64_t channels = geometry_.input_channels;
    WinogradTile stacked = tiles_.input_tile(input, {0, place.row, place.column});
    const int rows = stacked.end_row - stacked.first_row, columns = stacked.end_column - stacked.first_column;
    for (int64_t kz = 0; kz < geometry_.kernel[0] && stacked.origin; ++kz) {
      const int64_t plane = plane_under(geometry_, place.image, kz);
      const float* const from = stacked.origin + std::max<int64_t>(plane, 0) * geometry_.input[1] *
                                                     geometry_.input[2] * input.stride;
      for (int y = 0; y < rows; ++y) {
        copy_rows_(plane < 0 ? zeros_.data() : from + y * stacked.row_stride,
                   plane < 0 ? 0 : stacked.pixel_stride, columns, channels,
                   copy + y * columns * depth_stride_ + kz * channels, depth_stride_);
      }
    }
    stacked.origin = copy;
    stacked.pixel_stride = depth_stride_;
    stacked.row_stride = columns * depth_stride_;
    return stacked;
  }

  Lookahead first_matrix(const float* weights, int64_t panel) const {
    return {weights + layout_.offset_of(panel), depth_ * layout_.width_of(panel) * kFloat};
  }

  void multiply(const float* inputs, int64_t count, const float* weights, int64_t panel, Lookahead then,
                const std::array<Lookahead, 3>& ahead, float* sums) const {
    const int64_t floats = depth_ * layout_.width_of(panel);
    Product product{.a_stride = depth_stride_,
                    .depth = depth_,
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

  void store_block(const Target& target, int64_t first_unit, std::span<const winograd::Verdict> verdicts,
                   const float* sums) const {
    Pixel direct[ScatteredConvolution::kMostPixels];
    size_t waiting = 0;
    for (size_t i = 0; i < verdicts.size(); ++i, sums += layout_.width) {
      const Place place = tiles_.locate(first_unit + i);
      if ((verdicts[i].direct | verdicts[i].zero) == 0) {
        store_even_tile(target, place, sums);
        continue;
      }
      if (waiting + kMostOutputs > std::size(direct))
        store_directly(target, {direct, std::exchange(waiting, 0)});
      waiting += store_uneven_tile(target, place, verdicts[i], sums, direct + waiting);
    }
    if (waiting > 0) store_directly(target, {direct, waiting});
  }

  void store_even_tile(const Target& target, Place place, const float* sums) const {
    const WinogradPatch patch = tiles_.patch(place);
    const Store corner = store_at(target.images, tiles_.corner(place), target.first_channel);
    if (!epilogue_.activation)
      return kernels_.transform_output(sums, sum_stride_, target.channels, corner, patch);

    // The tile is activated in one piece, since each pixel alone would be too little work for a call.
    alignas(kCacheLine) float outputs[kMostOutputs * kMaxPanelWidth];
    if (corner.residual || corner.gate) {
      kernels_.transform_output(sums, sum_stride_, target.channels, corner, patch);
      for (int y = 0; y < patch.rows; ++y) {
        copy_rows_(corner.from_row(y * patch.row_step).out, patch.column_step * corner.out_stride,
                   patch.columns, target.channels, outputs + y * patch.columns * target.channels,
                   target.channels);
      }
    } else {
      Store dense = corner;
      dense.out = outputs;
      dense.out_stride = target.channels;
      kernels_.transform_output(sums, sum_stride_, target.channels, dense,
                                {patch.rows, patch.columns, patch.columns, 1});
    }
    activate({outputs, target.channels}, int64_t{patch.rows} * patch.columns, target.channels,
             target.scratch);
    for (int y = 0; y < patch.rows; ++y) {
      copy_rows_(outputs + y * patch.columns * target.channels, target.channels, patch.columns,
                 target.channels, corner.from_row(y * patch.row_step).out,
                 patch.column_step * corner.out_stride);
    }
  }

  // Lists the outputs that need a direct sum, and returns their number. It leaves them untouched, since the
  // residual may lie there.
  size_t store_uneven_tile(const Target& target, Place place, winograd::Verdict verdict, const float* sums,
                           Pixel* direct) const {
    const WinogradPatch patch = tiles_.patch(place);
    const int width = kernels_.horizontal.outputs;
    float outputs[kMostOutputs][kMaxPanelWidth];
    kernels_.transform_output(sums, sum_stride_, target.channels, {outputs[0], kMaxPanelWidth},
                              {patch.rows, patch.columns, width, 1});
    size_t count = 0;
    for (int y = 0; y < patch.rows; ++y) {
      for (int x = 0; x < patch.columns; ++x) {
        const Pixel pixel{place.image, tiles_.rows.first_output(place.row) + y * tiles_.rows.dilation,
                          tiles_.columns.first_output(place.column) + x * tiles_.columns.dilation};
        const int i = y * width + x;
        if (verdict.direct >> i & 1) {
          direct[count++] = pixel;
        } else {
          store_pixel(target, pixel, verdict.zero >> i & 1 ? zeros_.data() : outputs[i]);
        }
      }
    }
    return count;
  }

  void store_directly(const Target& target, std::span<const Pixel> pixels) const {
    const ScatteredConvolution convolution{geometry_, target.images.input, zeros_.data(),
                                           weights_ ? filter_.data<float>() : target.images.computed.filter};
    const float* sums = convolution.sum(pixels, target.first_channel, target.channels,
                                        reinterpret_cast<float*>(target.scratch) + point_floats());
    for (size_t i = 0; i < pixels.size(); ++i) store_pixel(target, pixels[i], sums + i * kMaxPanelWidth);
  }

  void store_pixel(const Target& target, Pixel pixel, const float* sums) const {
    const int64_t number = (pixel.plane * geometry_.output[1] + pixel.y) * geometry_.output[2] + pixel.x;
    const Store store = store_at(target.images, number, target.first_channel);
    store_sums(sums, target.channels, store);
    activate(store, 1, target.channels, target.scratch);
  }

  const WinogradKernels& kernels_;
  WinogradTiles tiles_;
  int64_t points_;
  int64_t depth_;
  PanelLayout layout_;
  int64_t depth_stride_;
  int64_t input_stride_;
  int64_t sum_stride_;
  bool fetches_images_;
  decltype(RowKernels::copy) copy_rows_ = row_kernels().copy;
  std::vector<float> zeros_;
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
  const int64_t rounds = ceil_div(tiling.tasks(), context.threads.size());
  return first + (rounds - 1) * later + rounds * transforms;
}

}  // namespace

std::optional<WinogradChoice> choose_winograd(const Context& context, const Geometry& geometry) {
  const Geometry g = as_planes(geometry);
  if (g.strides[1] != 1 || g.strides[2] != 1 || g.groups != 1) return {};
  std::optional<WinogradChoice> best;
  const int64_t threads = context.threads.size();
  const int64_t panels = PanelLayout(g.output_channels, 1).count;
  for (const WinogradKernels& kernels : winograd_kernels()) {
    if (kernels.vertical.taps != g.kernel[1] || kernels.horizontal.taps != g.kernel[2]) continue;
    const int64_t tiles = WinogradTiles(g, kernels).count;
    for (int64_t splits = 1; splits <= std::min(panels, threads); splits *= 2) {
      for (int64_t block : std::array<int64_t, 9>{6, 12, 18, 24, 36, 48, 72, 96, kLargestBlock}) {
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
