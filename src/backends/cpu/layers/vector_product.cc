// A dense layer at batch 1 takes as long as its weights take to arrive from memory. So they are read where
// they lie, unpacked, and the rows that a ReLU's zeros would multiply are not read at all.

#include <atomic>

#include "backends/cpu/layers/algorithms.h"
#include "backends/cpu/simd/training.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kPartColumns = 16;

// Zero times infinity is NaN, so only finite rows may be skipped. The cache remembers the answer.
std::shared_ptr<const bool> check_finite(Context& context, const Tensor& matrix) {
  return context.weights.get<bool>(matrix, "is finite", 1, [&](bool* answer) {
    const std::span values = matrix.values<float>();
    const int64_t tasks = context.task_count(values.size(), values.size());
    std::atomic<bool> finite = true;
    context.threads.parallel_for(tasks, [&](int64_t task, int) {
      const auto [first, end] = share(values.size(), tasks, task);
      if (!all_finite(values.data() + first, end - first)) finite = false;
    });
    *answer = finite.load();
  });
}

class VectorProduct final : public Layer {
 public:
  VectorProduct(Context& context, const Geometry& g, const Tensor& matrix, Epilogue epilogue)
      : Layer(g, std::move(epilogue)), matrix_(matrix), is_finite_(check_finite(context, matrix)) {
    // Long stretches of a row are what the hardware prefetcher reads fastest.
    const int64_t parts = ceil_div(g.output_channels, kPartColumns);
    tiling_ = {1, parts, 1,
               std::min<int64_t>(parts, round_up(ceil_div(g.output_channels, 4096), context.threads.size()))};
  }

  void compute(const Images& images, const Tile& tile, std::byte* scratch) const override {
    const int64_t depth = geometry_.input_channels;
    const int64_t first = tile.first_part * kPartColumns;
    const int64_t columns = std::min(tile.end_part * kPartColumns, geometry_.output_channels) - first;
    auto* const sums = reinterpret_cast<float*>(scratch);
    float* const factors = sums + round_up(columns, kPartColumns);
    auto* const rows = reinterpret_cast<const float**>(factors + round_up(depth, kPartColumns));

    const float* x = images.input.at(0);
    const float* row = matrix_.data<float>() + first;
    const bool needs_all = !*is_finite_;
    int64_t count = 0;
    for (int64_t k = 0; k < depth; ++k, row += geometry_.output_channels) {
      factors[count] = x[k];
      rows[count] = row;
      count += x[k] != 0 || needs_all;
    }
    std::fill_n(rows + count, kRowsAhead, sums);
    std::fill_n(sums, columns, 0.0F);
    gemm_.add_scaled_rows(rows, factors, count, columns, sums);

    const Store store = store_at(images, 0, first);
    store_sums(sums, columns, store);
    activate(store, 1, columns, scratch);
  }

 private:
  std::string algorithm() const override { return "vector product"; }

  size_t work_bytes() const override {
    const int64_t depth = round_up(geometry_.input_channels, kPartColumns);
    return (tiling_.parts * kPartColumns + depth) * sizeof(float) + (depth + kRowsAhead) * sizeof(float*);
  }

  GemmKernels gemm_ = gemm_kernels();
  Tensor matrix_;
  std::shared_ptr<const bool> is_finite_;
};

}  // namespace

bool suits_vector_product(const Context& context, const Geometry& g, bool follows_relu) {
  const int64_t threads = context.threads.size();
  return g.is_pointwise() && g.output_pixels() == 1 && g.groups == 1 && g.output_channels >= 128 * threads &&
         g.input_channels * g.output_channels * kFloat >
             threads * context.cache_bytes / (follows_relu ? 4 : 1);
}

std::unique_ptr<Layer> make_vector_product(Context& context, const Geometry& geometry, const Tensor& matrix,
                                           Epilogue epilogue) {
  return std::make_unique<VectorProduct>(context, geometry, matrix, std::move(epilogue));
}

}  // namespace thaw::cpu
