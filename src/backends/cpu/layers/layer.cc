#include "backends/cpu/layers/layer.h"

#include "backends/cpu/simd/training.h"
#include "base/memory.h"

namespace thaw::cpu {

Tile Tiling::tile(int64_t task) const {
  const auto [first_unit, end_unit] =
      share(units, unit_blocks, parts_outermost ? task % unit_blocks : task / part_blocks);
  const auto [first_part, end_part] =
      share(parts, part_blocks, parts_outermost ? task / unit_blocks : task % part_blocks);
  return {first_unit, end_unit, first_part, end_part};
}

std::string describe(const Epilogue& epilogue, bool has_residual) {
  std::string text;
  if (!epilogue.scale.empty()) text += " +scale";
  if (!epilogue.bias.empty() || epilogue.has_computed_bias) text += " +bias";
  if (has_residual) text += " +residual";
  if (epilogue.low > -kInfinity || epilogue.high < kInfinity) text += " +clamp";
  if (epilogue.has_gate) text += " +gate";
  if (epilogue.activation) text += " +activation";
  return text;
}

double Layer::flops() const {
  const int64_t depth = volume(geometry_.kernel) * (geometry_.input_channels / geometry_.groups);
  return 2.0 * geometry_.output_pixels() * geometry_.output_channels * depth;
}

size_t Layer::scratch_bytes() const {
  return round_up(work_bytes(), kCacheLine) +
         (epilogue_.activation ? epilogue_.activation->scratch_bytes() : 0);
}

Store store_for(const Epilogue& epilogue, const Images& images, int64_t pixel, int64_t channel) {
  const auto at = [&](const Pixels& pixels) { return pixels.data ? pixels.at(pixel) + channel : nullptr; };
  const float* bias = epilogue.bias.empty() ? images.computed.bias : epilogue.bias.data();
  return {.out = at(images.output),
          .out_stride = images.output.stride,
          .scale = epilogue.scale.empty() ? nullptr : &epilogue.scale[channel],
          .bias = bias ? bias + channel : nullptr,
          .residual = at(images.residual),
          .residual_stride = images.residual.stride,
          .low = epilogue.low,
          .high = epilogue.high,
          .gate = at(images.gate),
          .gate_stride = images.gate.stride,
          .in_cache = images.output.in_cache && !images.residual.data};
}

void store_sums(const float* sums, int64_t count, const Store& store) {
  sparse_kernels().store_rows(sums, 1, count, store);
}

void Layer::activate(const Store& store, int64_t pixels, int64_t channels, std::byte* scratch) const {
  if (!epilogue_.activation) return;
  scratch += round_up(work_bytes(), kCacheLine);
  if (store.out_stride == channels) channels *= std::exchange(pixels, 1);
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    for (int64_t c = 0; c < channels; c += PointwiseChain::kBlock) {
      auto* values = reinterpret_cast<std::byte*>(store.out + pixel * store.out_stride + c);
      epilogue_.activation->run(&values, values, std::min(PointwiseChain::kBlock, channels - c), scratch);
    }
  }
}

}  // namespace thaw::cpu
