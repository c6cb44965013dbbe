#include "backends/cuda/tiling.h"

#include <cmath>

#include "runtime/filters.h"

namespace thaw::cuda {
namespace {

constexpr Tile kCoreTiles[] = {
    {64, 64, 2, 2, 1, 16, 3, 2}, {32, 64, 4, 2, 1, 16, 3, 2}, {32, 64, 4, 1, 1, 16, 3, 3},
    {32, 64, 2, 2, 1, 16, 3, 3}, {32, 32, 4, 1, 1, 16, 3, 4}, {32, 32, 2, 2, 1, 16, 3, 4},
    {32, 64, 2, 1, 2, 32, 3, 3}, {32, 64, 2, 1, 4, 64, 3, 1}, {32, 32, 2, 1, 4, 64, 3, 2},
    {32, 64, 1, 1, 8, 64, 3, 1}, {32, 32, 1, 1, 8, 64, 4, 2}, {16, 32, 4, 1, 1, 16, 3, 4},
    {16, 32, 2, 1, 4, 32, 4, 2}, {16, 32, 1, 1, 8, 64, 4, 2}};

constexpr Tile kSplitTiles[] = {
    {64, 64, 2, 2, 1, 32, 3, 2}, {64, 32, 2, 4, 1, 32, 4, 1}, {64, 32, 2, 2, 1, 16, 4, 3},
    {32, 64, 4, 1, 1, 16, 4, 3}, {64, 32, 2, 2, 1, 32, 3, 2}, {32, 32, 4, 2, 1, 32, 3, 2},
    {32, 32, 2, 2, 1, 32, 3, 4}, {32, 32, 4, 1, 1, 16, 4, 4}, {32, 32, 2, 2, 2, 64, 3, 2},
    {32, 32, 2, 1, 4, 64, 3, 2}, {32, 32, 1, 1, 4, 64, 3, 4}, {32, 32, 1, 1, 8, 128, 3, 2},
    {16, 32, 4, 1, 1, 16, 4, 4}, {16, 32, 2, 1, 2, 32, 4, 4}, {16, 32, 1, 1, 8, 128, 3, 2}};

// Depths are for float16, and half as much for float32.
constexpr Tile kTensorTiles[] = {
    {64, 64, 2, 2, 1, 64, 3, 2},  {64, 32, 2, 4, 1, 32, 4, 2}, {32, 64, 4, 1, 1, 32, 4, 3},
    {32, 32, 2, 2, 1, 64, 3, 4},  {32, 32, 4, 1, 1, 32, 3, 4}, {32, 32, 2, 1, 4, 128, 3, 2},
    {32, 32, 1, 1, 4, 128, 4, 2}, {16, 32, 4, 1, 1, 32, 3, 4}, {16, 16, 1, 2, 4, 128, 4, 2}};

// For the rare dtypes, whose sums take more room.
constexpr Tile kWideTiles[] = {{16, 32, 4, 2, 1, 16, 2, 1}, {16, 32, 1, 1, 4, 32, 2, 1}};

constexpr Unit kCores{"gemm", "Cores", "gemm", kCoreTiles, 128};
constexpr Unit kWideCores{"gemm", "Cores", "gemm", kWideTiles, 128};
constexpr Unit kSplitCores{"3xtf32", "SplitTensorCores", "tensor_cores", kSplitTiles, 230};
constexpr Unit kTf32Cores{"mma", "TensorCores", "tensor_cores", kTensorTiles, 512};
constexpr Unit kHalfCores{"mma", "TensorCores", "tensor_cores", kTensorTiles, 1024};

constexpr double kClock = 1.7e9;
constexpr double kStart = 3000;  // The cycles that a kernel takes to start and to end.

size_t total_bytes(DType dtype) { return std::max<size_t>(size_of(dtype), 4); }

// Only good enough to tell which tilings are worth timing. In cycles of one multiprocessor.
double guess_seconds(const Gpu& gpu, const Gemm& gemm, const Tiling& tiling) {
  constexpr double kCacheBytesPerCycle = 28, kStepLatency = 150;
  const Tile& tile = tiling.tile;
  const auto area = static_cast<double>(tile.rows() * tile.columns());
  const auto bytes = static_cast<double>(size_of(gemm.dtype)),
             steps = static_cast<double>(steps_of(gemm, tiling));
  const auto blocks = static_cast<double>(ceil_div(blocks_of(gemm, tiling), gpu.multiprocessors));
  const double together =
      std::min<double>({blocks, static_cast<double>(tile.resident + 1),
                        std::floor(gpu.shared_bytes / static_cast<double>(shared_bytes(gemm, tiling)))});

  const double reads = 1.0 / tile.warp_rows + 1.0 / tile.warp_columns;  // Of shared memory, for each product.
  const double arithmetic =
      area * tile.depth / tiling.unit->peak * (1 + 8 * reads) * (1 + 1.5 / (together * tile.warps()));
  const double traffic = (tile.rows() + tile.columns()) * tile.depth * bytes / kCacheBytesPerCycle;
  const double step = std::hypot(arithmetic, traffic) + kStepLatency / together;
  double cycles = kStart + blocks * (steps * step + area * (0.15 + 0.07 * tile.slices) + 1000 / together);
  if (tiling.parts > 1)
    cycles +=
        kStart + 4.0 * gemm.result_size() * (tiling.parts + 1) / gpu.multiprocessors / kCacheBytesPerCycle;
  return cycles / kClock;
}

// Only in the GPUs that are made for servers is TF32 more than three times as fast as float32.
bool has_fast_tf32(const Gpu& gpu) {
  return gpu.architecture == 80 || gpu.architecture == 90 || gpu.architecture / 10 == 10;
}

std::vector<const Unit*> units_for(const Job& job, DType dtype) {
  if (allows_tensor_cores(job, dtype)) return {dtype == DType::F16 ? &kHalfCores : &kTf32Cores};
  if (dtype == DType::F32 && has_fast_tf32(job.gpu) && has_trained_weights(job))
    return {&kSplitCores, &kCores};
  return {dtype == DType::F32 || dtype == DType::F16 ? &kCores : &kWideCores};
}

// The best two ways to cut the depth.
std::vector<Tiling> cuts_of(const Gpu& gpu, const Gemm& gemm, const Unit& unit, Tile tile) {
  if (&unit == &kTf32Cores) tile.depth /= 2;
  const int64_t steps = ceil_div(gemm.depth, tile.depth);
  std::vector<Tiling> cuts;
  for (int64_t parts = 1; parts <= steps && parts * gemm.result_size() <= kMaxElements;
       parts += 1 + parts / 16) {
    Tiling tiling{&unit, tile, ceil_div(steps, ceil_div(steps, parts))};
    if (parts > 1 && blocks_of(gemm, tiling) > 8 * gpu.multiprocessors) break;
    if (shared_bytes(gemm, tiling) > gpu.shared_bytes || (!cuts.empty() && cuts.back().parts == tiling.parts))
      continue;
    tiling.seconds = guess_seconds(gpu, gemm, tiling);
    cuts.push_back(tiling);
  }
  std::ranges::stable_sort(cuts, {}, &Tiling::seconds);
  cuts.resize(std::min<size_t>(cuts.size(), 2));
  return cuts;
}

}  // namespace

std::vector<Tiling> tilings_for(const Job& job, const Gemm& gemm, size_t count) {
  std::vector<Tiling> all;
  for (const Unit* unit : units_for(job, gemm.dtype)) {
    for (const Tile& tile : unit->tiles)
      std::ranges::copy(cuts_of(job.gpu, gemm, *unit, tile), std::back_inserter(all));
  }
  std::ranges::stable_sort(all, {}, &Tiling::seconds);
  all.resize(std::min(all.size(), count));
  return all;
}

int64_t steps_of(const Gemm& gemm, const Tiling& tiling) {
  return ceil_div(ceil_div(gemm.depth, tiling.tile.depth), tiling.parts);
}

int64_t blocks_of(const Gemm& gemm, const Tiling& tiling) {
  return ceil_div(gemm.rows, tiling.tile.rows()) * ceil_div(gemm.columns, tiling.tile.columns()) *
         gemm.batches * tiling.parts;
}

size_t shared_bytes(const Gemm& gemm, const Tiling& tiling) {
  const Tile& tile = tiling.tile;
  const size_t bytes = size_of(gemm.dtype);
  const auto panel = [&](const GemmOperand& operand, int64_t rows) {
    return operand.is_along_depth ? rows * (tile.depth * bytes + 16) : tile.depth * (rows + 8) * bytes;
  };
  return std::max(std::min(tile.stages, steps_of(gemm, tiling)) *
                      (panel(gemm.a, tile.rows()) + panel(gemm.b, tile.columns())),
                  tile.slices * tile.rows() * (tile.columns() + 8) * total_bytes(gemm.dtype));
}

double guess_pass_seconds(const Gpu& gpu, int64_t bytes) {
  constexpr double kMemoryBytesPerCycle = 12;
  return (kStart + bytes / kMemoryBytesPerCycle / gpu.multiprocessors) / kClock;
}

bool allows_tensor_cores(const Job& job, DType dtype) {
  return job.gpu.architecture >= 80 &&
         (dtype == DType::F16 || (dtype == DType::F32 && job.precision == Precision::TensorFloat32));
}

bool has_trained_weights(const Job& job) {
  const ir::Node& node = *job.group.head;
  const Tensor* weights = unreshaped(node.inputs[1]).constant();
  if (!weights && node.kind() == ir::Kind::MatMul) weights = unreshaped(node.inputs[0]).constant();
  return weights && weights->dtype() == DType::F32 ? !runtime::needs_exact_sums(weights->values<float>())
                                                   : job.is_training;
}

}  // namespace thaw::cuda
