// The rows that are not zero are copied together, and one of a few smaller dense products takes them.

#include <atomic>

#include "backends/cpu/products/product.h"

namespace thaw::cpu {
namespace {

constexpr int64_t kSizeSteps = 16;  // The smaller products have whole sixteenths of the rows,
constexpr int64_t kMostSteps = 12;  // and beyond so many the copies would cost what they save.
constexpr int64_t kLineFloats = 16;

int64_t rows_at_step(int64_t all, int64_t step) { return ceil_div(all * (step + 1), kSizeSteps); }

// The first step that has room for so many, or kMostSteps.
int64_t step_for(int64_t needed, int64_t all) {
  int64_t step = 0;
  while (step < kMostSteps && rows_at_step(all, step) < needed) ++step;
  return step;
}

// `out` gets `count` rows: the chosen ones, and then zeros.
void copy_rows(const Workspace& workspace, const float* rows, int64_t stride, int64_t length,
               std::span<const int64_t> chosen, int64_t count, float* out) {
  workspace.threads.parallel_for(count, [&](int64_t i, int) {
    if (i < std::ssize(chosen)) {
      std::copy_n(rows + chosen[i] * stride, length, out + i * length);
    } else {
      std::fill_n(out + i * length, length, 0.0F);
    }
  });
}

}  // namespace

bool ZeroRowProduct::suits(const ProductShape& shape) {
  constexpr int64_t kMostCopied = 32 << 20;
  return shape.batch == 1 && std::min({shape.rows, shape.depth, shape.columns}) >= 128 &&
         std::max(shape.rows * (shape.depth + shape.columns), shape.depth * (shape.rows + shape.columns)) <=
             kMostCopied;
}

ZeroRowProduct::ZeroRowProduct(const Context& context, const ProductShape& shape, bool is_left_transposed)
    : shape_(shape), cuts_depth_(is_left_transposed) {
  for (int64_t step = 0; step < kMostSteps; ++step) {
    ProductShape smaller = shape;
    (cuts_depth_ ? smaller.depth : smaller.rows) = rows_at_step(candidates(), step);
    const DenseProduct& product = smaller_.emplace_back(context, smaller);
    scratch_bytes_ = std::max(scratch_bytes_, product.scratch_bytes());
    products_shared_floats_ = std::max(products_shared_floats_, ceil_div(product.shared_bytes(), kFloat));
  }
  products_shared_floats_ = round_up(products_shared_floats_, kLineFloats);
}

int64_t ZeroRowProduct::left_floats() const {
  return round_up(rows_at_step(candidates(), kMostSteps - 1) * (cuts_depth_ ? shape_.rows : shape_.depth),
                  kLineFloats);
}

size_t ZeroRowProduct::shared_bytes() const {
  const int64_t other = rows_at_step(candidates(), kMostSteps - 1) * round_up(shape_.columns, kLineFloats);
  return (products_shared_floats_ + left_floats() + other) * kFloat;
}

std::optional<std::vector<int64_t>> ZeroRowProduct::rows_to_keep(MatrixView matrix, int64_t length) const {
  const auto is_zero = [&](int64_t row) {
    const float* start = matrix.from(row, 0).data;
    return kernels_.count_nonzeros(start, kLineFloats) == 0 && kernels_.count_nonzeros(start, length) == 0;
  };
  // Sequences are padded to one length, so evenly spaced samples might all be first tokens.
  constexpr int64_t kSamples = 16, kLargePrime = 7919;
  bool has_any = false;
  for (int64_t i = 1; i <= kSamples && !has_any; ++i) has_any = is_zero(i * kLargePrime % candidates());
  if (!has_any) return std::nullopt;
  std::vector<int64_t> kept;
  for (int64_t row = 0; row < candidates(); ++row) {
    if (!is_zero(row)) kept.push_back(row);
  }
  return kept;
}

bool ZeroRowProduct::run(const Workspace& workspace, const Matrices& matrices) const {
  const MatrixView &a = matrices.a, &b = matrices.b;
  if (cuts_depth_ ? a.row_stride != 1 || b.column_stride != 1 : a.column_stride != 1) return false;
  const auto kept = cuts_depth_ ? rows_to_keep(b, shape_.columns) : rows_to_keep(a, shape_.depth);
  const int64_t step = kept ? step_for(std::ssize(*kept) + 1, candidates()) : kMostSteps;
  if (step == kMostSteps) return false;
  if (cuts_depth_) return run_with_less_depth(workspace, matrices, *kept, step);
  run_with_fewer_rows(workspace, matrices, *kept, step);
  return true;
}

// One row of zeros is multiplied too, and stands for all. So it meets any NaN or infinity that they would.
void ZeroRowProduct::run_with_fewer_rows(const Workspace& workspace, const Matrices& matrices,
                                         std::span<const int64_t> kept, int64_t step) const {
  float* const left = workspace.shared + products_shared_floats_;
  float* const sums = left + left_floats();
  const int64_t pitch = round_up(shape_.columns, kLineFloats);
  copy_rows(workspace, matrices.a.data, matrices.a.row_stride, shape_.depth, kept,
            rows_at_step(shape_.rows, step), left);
  smaller_[step].run(workspace,
                     [&](int64_t) { return Matrices{{left, shape_.depth, 1}, matrices.b, {sums, pitch}}; });
  workspace.threads.parallel_for(shape_.rows, [&](int64_t row, int) {
    auto place = std::ranges::lower_bound(kept, row);
    if (place != kept.end() && *place != row) place = kept.end();
    kernels_.store_rows(sums + (place - kept.begin()) * pitch, 1, shape_.columns,
                        matrices.store.from_row(row));
  });
}

bool ZeroRowProduct::run_with_less_depth(const Workspace& workspace, const Matrices& matrices,
                                         std::span<const int64_t> kept, int64_t step) const {
  std::atomic<bool> is_exact = true;
  workspace.threads.parallel_for(shape_.depth, [&](int64_t k, int) {
    if (!std::ranges::binary_search(kept, k) && !all_finite(matrices.a.from(0, k).data, shape_.rows))
      is_exact = false;
  });
  if (!is_exact) return false;
  float* const left = workspace.shared + products_shared_floats_;
  float* const right = left + left_floats();
  const int64_t depth = rows_at_step(shape_.depth, step);
  copy_rows(workspace, matrices.a.data, matrices.a.column_stride, shape_.rows, kept, depth, left);
  copy_rows(workspace, matrices.b.data, matrices.b.row_stride, shape_.columns, kept, depth, right);
  smaller_[step].run(workspace, [&](int64_t) {
    return Matrices{{left, 1, shape_.rows}, {right, shape_.columns, 1}, matrices.store};
  });
  return true;
}

}  // namespace thaw::cpu
