#include "backends/cpu/layers/product_tiling.h"

#include "backends/cpu/layers/algorithms.h"

namespace thaw::cpu {
namespace {

// Into how many groups the threads fall, each with its own channels. A group's threads share out the pixels:
// they find their input in their own caches, but each must read all of the group's weights.
int64_t channel_groups(int64_t threads, int64_t pixels, int64_t panels, int64_t weight_bytes,
                       int64_t input_bytes) {
  const auto bytes_read = [&](int64_t groups) {
    return weight_bytes / groups + input_bytes * groups / threads;
  };
  int64_t best = 1;
  for (int64_t groups = 2; groups <= threads && pixels * best < kPixelsToHideWeights * threads; ++groups) {
    const bool is_even = panels % groups == 0 || panels >= 4 * groups || pixels * best < 12 * threads;
    if (threads % groups == 0 && is_even && bytes_read(groups) < bytes_read(best)) best = groups;
  }
  return best;
}

}  // namespace

double arithmetic_cycles(int64_t rows, int64_t depth, int64_t columns, int64_t groups) {
  const int64_t vectors = ceil_div(columns, gemm_kernels().lanes);
  // Two FMAs a cycle; a panel of one vector is bound by its loads.
  return static_cast<double>(rows) * depth * groups * (vectors == 1 ? 0.7 : 0.5 * vectors);
}

double gemm_convolution_cycles(const Context& context, const Geometry& g, Arithmetic type) {
  const int64_t numbers = volume(g.kernel) * g.input_channels / g.groups,
                depth = ceil_div(numbers, numbers_per_word(type));
  const double narrowing = type == Arithmetic::Float32 ? 0 : 0.15 * g.output_pixels() * numbers;
  const double arithmetic =
      arithmetic_cycles(g.output_pixels(), depth, g.output_channels / g.groups, g.groups);
  const double memory = static_cast<double>(depth) * g.output_channels * kFloat / kMemoryBytesPerCycle;
  return 1.1 * std::max(arithmetic + narrowing, memory) / context.threads.size();
}

int64_t block_pixels(const Context& context, int64_t weight_bytes, int64_t input_channels) {
  if (weight_bytes <= context.cache_bytes / 2) return 96;
  // The weights are then read again for each block, so it is as large as the cache allows.
  return std::clamp<int64_t>(context.cache_bytes * 2 / 3 / (input_channels * kFloat), 48, 512);
}

Tiling tile_product(const Context& context, int64_t pixels, int64_t panels, double cycles,
                    int64_t weight_bytes, int64_t input_channels, int64_t block) {
  Tiling tiling{pixels, panels};
  const int64_t threads = context.threads.size();
  const int64_t tasks = context.task_count(cycles, ceil_div(pixels, 6) * panels);
  const int64_t groups =
      channel_groups(threads, pixels, panels, weight_bytes, pixels * input_channels * kFloat);
  if (groups > 1 && groups < threads && tasks >= threads)
    return {pixels, panels, threads / groups, std::min(groups, panels), /*parts_outermost=*/true};
  if (groups > 1) {
    tiling.parts_outermost = true;
    tiling.part_blocks = std::min(panels, pixels > block ? threads : tasks);
    tiling.unit_blocks = std::min(ceil_div(std::min(tasks, threads), tiling.part_blocks), pixels);
    if (pixels > block) tiling.unit_blocks = std::max(tiling.unit_blocks, ceil_div(pixels, block));
    return tiling;
  }
  const int64_t wanted = weight_bytes <= context.cache_bytes / 2 ? tasks : std::min(tasks, threads);
  tiling.unit_blocks = std::clamp<int64_t>(pixels / 12, 1, wanted);
  if (tiling.unit_blocks > threads) tiling.unit_blocks -= tiling.unit_blocks % threads;
  tiling.part_blocks = std::min(panels, wanted / tiling.unit_blocks);
  return tiling;
}

}  // namespace thaw::cpu
