#pragma once

// How a matrix product may be cut into blocks and warps, and a model of how long each way takes.

#include "backends/cuda/gemm.h"

namespace thaw::cuda {

// The Tile of kernels/gemm.cuh.
struct Tile {
  int64_t warp_rows, warp_columns, warps_m, warps_n, slices, depth, stages;
  int resident;  // How many blocks the registers are rationed for.

  int64_t rows() const { return warp_rows * warps_m; }
  int64_t columns() const { return warp_columns * warps_n; }
  int64_t warps() const { return warps_m * warps_n * slices; }
};

// What does the arithmetic.
struct Unit {
  std::string_view name, warp_type, header;
  std::span<const Tile> tiles;
  double peak;  // Multiplications in a cycle of one multiprocessor.
};

struct Tiling {
  const Unit* unit;
  Tile tile;
  int64_t parts;  // Into which the depth is cut. A second kernel adds them.
  double seconds = 0;
};

// The likeliest first.
std::vector<Tiling> tilings_for(const Job& job, const Gemm& gemm, size_t count);

int64_t steps_of(const Gemm& gemm, const Tiling& tiling);
int64_t blocks_of(const Gemm& gemm, const Tiling& tiling);
size_t shared_bytes(const Gemm& gemm, const Tiling& tiling);

// Of a kernel that only moves so many bytes.
double guess_pass_seconds(const Gpu& gpu, int64_t bytes);

// Whether the job's products of this dtype may be rounded as tensor cores do it.
bool allows_tensor_cores(const Job& job, DType dtype);

// If not, a float32 product may be counting or selecting, and must keep whole numbers and zeros exact.
bool has_trained_weights(const Job& job);

}  // namespace thaw::cuda
