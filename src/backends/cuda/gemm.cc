#include "backends/cuda/gemm.h"

#include <cmath>

#include "backends/cuda/writer.h"
#include "base/error.h"

namespace thaw::cuda {
namespace {

// The Tile of kernels/gemm.cuh.
struct Tile {
  int64_t warp_rows, warp_columns, warps_m, warps_n, slices, depth, stages;
  int resident;  // How many blocks the registers are rationed for.

  int64_t rows() const { return warp_rows * warps_m; }
  int64_t columns() const { return warp_columns * warps_n; }
  int64_t warps() const { return warps_m * warps_n * slices; }
};

constexpr Tile kCoreTiles[] = {
    {64, 64, 2, 2, 1, 16, 3, 2}, {32, 64, 4, 2, 1, 16, 3, 2}, {32, 64, 4, 1, 1, 16, 3, 3},
    {32, 64, 2, 2, 1, 16, 3, 3}, {32, 32, 4, 1, 1, 16, 3, 4}, {32, 32, 2, 2, 1, 16, 3, 4},
    {32, 64, 2, 1, 2, 32, 3, 3}, {32, 64, 2, 1, 4, 64, 3, 1}, {32, 32, 2, 1, 4, 64, 3, 2},
    {32, 64, 1, 1, 8, 64, 3, 1}, {32, 32, 1, 1, 8, 64, 4, 2}, {16, 32, 4, 1, 1, 16, 3, 4},
    {16, 32, 2, 1, 4, 32, 4, 2}, {16, 32, 1, 1, 8, 64, 4, 2}};

// Depths are for float16, and half as much for float32.
constexpr Tile kTensorTiles[] = {
    {64, 64, 2, 2, 1, 64, 3, 2},  {64, 32, 2, 4, 1, 32, 4, 2}, {32, 64, 4, 1, 1, 32, 4, 3},
    {32, 32, 2, 2, 1, 64, 3, 4},  {32, 32, 4, 1, 1, 32, 3, 4}, {32, 32, 2, 1, 4, 128, 3, 2},
    {32, 32, 1, 1, 4, 128, 4, 2}, {16, 32, 4, 1, 1, 32, 3, 4}, {16, 16, 1, 2, 4, 128, 4, 2}};

// For the rare dtypes, whose sums take more room.
constexpr Tile kWideTiles[] = {{16, 32, 4, 2, 1, 16, 2, 1}, {16, 32, 1, 1, 4, 32, 2, 1}};

constexpr int kLibraryChoices = 3;

constexpr double kClock = 1.7e9;
constexpr double kStart = 3000;  // The cycles that a kernel takes to start and to end.

struct Tiling {
  Tile tile;
  bool uses_tensor_cores;
  int64_t parts;  // Into which the depth is cut. A second kernel adds them.
  double seconds = 0;
};

int64_t steps_of(const Gemm& gemm, const Tiling& tiling) {
  return ceil_div(ceil_div(gemm.depth, tiling.tile.depth), tiling.parts);
}

int64_t blocks_of(const Gemm& gemm, const Tiling& tiling) {
  return ceil_div(gemm.rows, tiling.tile.rows()) * ceil_div(gemm.columns, tiling.tile.columns()) *
         gemm.batches * tiling.parts;
}

size_t total_bytes(DType dtype) { return std::max<size_t>(size_of(dtype), 4); }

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

  const double peak = tiling.uses_tensor_cores ? 2048 / bytes : 128;
  const double reads = 1.0 / tile.warp_rows + 1.0 / tile.warp_columns;  // Of shared memory, for each product.
  const double arithmetic =
      area * tile.depth / peak * (1 + 8 * reads) * (1 + 1.5 / (together * tile.warps()));
  const double traffic = (tile.rows() + tile.columns()) * tile.depth * bytes / kCacheBytesPerCycle;
  const double step = std::hypot(arithmetic, traffic) + kStepLatency / together;
  double cycles = kStart + blocks * (steps * step + area * (0.15 + 0.07 * tile.slices) + 1000 / together);
  if (tiling.parts > 1)
    cycles +=
        kStart + 4.0 * gemm.result_size() * (tiling.parts + 1) / gpu.multiprocessors / kCacheBytesPerCycle;
  return cycles / kClock;
}

// The best two ways to cut the depth for each tile.
std::vector<Tiling> tilings_for(const Job& job, const Gemm& gemm) {
  const bool is_wide = gemm.dtype != DType::F32 && gemm.dtype != DType::F16;
  const bool uses_tensor_cores = allows_tensor_cores(job, gemm.dtype);
  std::span<const Tile> tiles = kCoreTiles;
  if (is_wide) tiles = kWideTiles;
  if (uses_tensor_cores) tiles = kTensorTiles;

  std::vector<Tiling> all;
  for (Tile tile : tiles) {
    if (uses_tensor_cores && gemm.dtype == DType::F32) tile.depth /= 2;
    const int64_t steps = ceil_div(gemm.depth, tile.depth);
    std::vector<Tiling> cuts;
    for (int64_t parts = 1; parts <= steps && parts * gemm.result_size() <= kMaxElements;
         parts += 1 + parts / 16) {
      Tiling tiling{tile, uses_tensor_cores, ceil_div(steps, ceil_div(steps, parts))};
      if (parts > 1 && blocks_of(gemm, tiling) > 8 * job.gpu.multiprocessors) break;
      if (shared_bytes(gemm, tiling) > job.gpu.shared_bytes ||
          (!cuts.empty() && cuts.back().parts == tiling.parts))
        continue;
      tiling.seconds = guess_seconds(job.gpu, gemm, tiling);
      cuts.push_back(tiling);
    }
    std::ranges::stable_sort(cuts, {}, &Tiling::seconds);
    all.insert(all.end(), cuts.begin(), cuts.begin() + std::min<ptrdiff_t>(std::ssize(cuts), 2));
  }
  std::ranges::stable_sort(all, {}, &Tiling::seconds);
  return all;
}

void define_result(const Job& job, const Gemm& gemm, int lanes, Writer& writer) {
  gemm.target ? writer.define_plain_store(*gemm.target, gemm.dtype, lanes)
              : writer.define_epilogue(job, lanes);
}

void add_sums(Writer& writer, const Argument& terms, DType dtype, int64_t count, int64_t parts,
              Recipe& recipe) {
  const std::string call =
      fmt::format("map_sums<kLanes, {}, {}>(*this, {});", count, parts, writer.pointer(terms, dtype));
  recipe.launches.push_back(writer.finish("map", call, grid_for(count / lanes_for(count))));
}

void write_tiled(const Job& job, const Gemm& gemm, const Tiling& tiling, Recipe& recipe) {
  const Tile& tile = tiling.tile;
  const DType total = gemm.dtype == DType::F16 ? DType::F32 : gemm.dtype;
  const int lanes = lanes_for(gemm.columns);
  const Grid grid{blocks_of(gemm, tiling), static_cast<int>(32 * tile.warps()), shared_bytes(gemm, tiling)};
  Writer writer;
  const std::string a = writer.pointer(gemm.a.elements, gemm.dtype),
                    b = writer.pointer(gemm.b.elements, gemm.dtype);
  Argument terms;
  if (tiling.parts > 1) {
    terms = recipe.add_scratch(tiling.parts * gemm.result_size() * size_of(total));
    writer.define_plain_store(terms, total, lanes);
  } else {
    define_result(job, gemm, lanes, writer);
  }
  std::string call = fmt::format(
      "gemm<Tile<{}<{}, {}, {}>, {}, {}, {}, {}, {}>,\n      {},\n      {}, {}, {}, kLanes>(*this, {}, {}, "
      "{});",
      tiling.uses_tensor_cores ? "TensorCores" : "Cores", name_of(gemm.dtype), tile.warp_rows,
      tile.warp_columns, tile.warps_m, tile.warps_n, tile.slices, tile.depth, tile.stages, gemm.a.type_name,
      gemm.b.type_name, gemm.batches, gemm.is_interleaved, a, b,
      writer.number(Tensor::scalar<uint32_t>(steps_of(gemm, tiling))));
  constexpr size_t kFitsCache = 10 << 20;
  if (const Tensor* weights = gemm.b.elements.constant(); weights && weights->byte_size() <= kFitsCache)
    call = fmt::format("prefetch_all<{}>({}, {});\n    {}", grid.threads, b, weights->size(), call);
  recipe.launches.push_back(
      writer.finish(tiling.uses_tensor_cores ? "tensor_cores" : "gemm", call, grid, tile.resident));
  if (tiling.parts == 1) return;

  Writer adder;
  define_result(job, gemm, lanes_for(gemm.result_size()), adder);
  add_sums(adder, terms, total, gemm.result_size(), tiling.parts, recipe);
}

bool write_blas(const Job& job, const Gemm& gemm, int choice, Recipe& recipe) {
  const std::optional<LibraryCall> call = plan_blas(
      job.gpu,
      {gemm.dtype, allows_tensor_cores(job, gemm.dtype), gemm.batches, gemm.rows, gemm.columns, gemm.depth,
       !gemm.a.is_along_depth, gemm.b.is_along_depth, *gemm.a.batch_stride, *gemm.b.batch_stride},
      choice);
  if (!call) return false;
  const Argument target = gemm.target ? *gemm.target : library_target(job, recipe);
  add_library_call(*call, {gemm.a.elements, gemm.b.elements, target}, recipe);
  if (!gemm.target) finish_library_result(job, target, recipe);
  return true;
}

}  // namespace

GemmOperand Gemm::matrix(const Argument& elements, int64_t its_rows, bool is_along_depth,
                         int64_t batch_stride, int64_t stride) const {
  const int64_t dense = is_along_depth ? depth : its_rows;
  if (stride == 0) stride = dense;
  return {elements,
          fmt::format("Matrix<{}, {}, {}, {}, {}>", its_rows, depth, is_along_depth, stride, batch_stride),
          is_along_depth, stride == dense ? std::optional(batch_stride) : std::nullopt};
}

std::vector<GemmMethod> gemm_methods(const Job& job, const Gemm& gemm, size_t tilings) {
  std::vector<GemmMethod> methods;
  for (const Tiling& tiling : tilings_for(job, gemm)) {
    if (methods.size() == tilings) break;
    const Tile& tile = tiling.tile;
    methods.push_back({fmt::format("{} {}x{}x{}/{}{}", tiling.uses_tensor_cores ? "mma" : "gemm", tile.rows(),
                                   tile.columns(), tile.depth, tile.warps(),
                                   tiling.parts > 1 ? fmt::format(" in {} parts", tiling.parts) : ""),
                       tiling.seconds, [&job, tiling](const Gemm& product, Recipe& recipe) {
                         write_tiled(job, product, tiling, recipe);
                         return true;
                       }});
  }
  const bool suits_blas = gemm.a.batch_stride && gemm.b.batch_stride &&
                          (!gemm.is_interleaved || gemm.batches == 1) &&
                          (gemm.dtype == DType::F32 || gemm.dtype == DType::F16);
  for (int choice = 0; suits_blas && choice < kLibraryChoices; ++choice) {
    methods.push_back({fmt::format("cuBLASLt {}", choice), methods.back().seconds,
                       [&job, choice](const Gemm& product, Recipe& recipe) {
                         return write_blas(job, product, choice, recipe);
                       }});
  }
  return methods;
}

double guess_pass_seconds(const Gpu& gpu, int64_t bytes) {
  constexpr double kMemoryBytesPerCycle = 12;
  return (kStart + bytes / kMemoryBytesPerCycle / gpu.multiprocessors) / kClock;
}

bool allows_tensor_cores(const Job& job, DType dtype) {
  return job.gpu.architecture >= 80 &&
         (dtype == DType::F16 || (dtype == DType::F32 && job.precision == Precision::TensorFloat32));
}

Argument library_target(const Job& job, Recipe& recipe) {
  const ir::Value result = job.group.head->result();
  return job.group.members.empty() ? Argument::of(result) : recipe.add_scratch(size_in_bytes(result));
}

void finish_library_result(const Job& job, const Argument& target, Recipe& recipe) {
  if (job.group.members.empty()) return;
  const ir::Value result = job.group.head->result();
  Writer writer;
  writer.define_epilogue(job, lanes_for(size_in_elements(result)));
  add_sums(writer, target, result.dtype(), size_in_elements(result), 1, recipe);
}

void add_library_call(const LibraryCall& call, std::vector<Argument> arguments, Recipe& recipe) {
  arguments[2] = arguments[2].written();
  arguments.insert(arguments.begin() + 3, recipe.add_scratch(call.workspace_bytes).written());
  recipe.launches.push_back({.arguments = std::move(arguments), .call = call});
}

}  // namespace thaw::cuda
