// Diagonals and bands of matrices.

#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

// The diagonals `low` to `high`, where 0 is the main one and those above it are positive. They are stored as
// [..., diagonal, place] from the highest down, a single one without its axis. A diagonal that is shorter
// than the longest is aligned to one end of its row.
class Band {
 public:
  // The first versions of the ops have no input `k`, and mean the main diagonal.
  Band(const OpNode& node, int k_position) {
    if (node.input_count() <= k_position) return;
    const Shape k = node.constant_integers(k_position);
    if (k.empty() || k.size() > 2 || k.front() > k.back())
      fail("k must be one diagonal, or two in ascending order");
    low_ = k.front();
    high_ = k.back();
    const std::string align = node.text("align", node.op().ends_with("V3") ? "RIGHT_LEFT" : "LEFT_LEFT");
    right_above_ = align.starts_with("RIGHT");
    right_below_ = align.ends_with("RIGHT");
  }

  int stored_rank() const { return low_ == high_ ? 1 : 2; }
  Value least_rows(Value longest) const { return longest - index(std::min<int64_t>(high_, 0)); }
  Value least_columns(Value longest) const { return longest + index(std::max<int64_t>(low_, 0)); }

  void require_inside(Value matrices) const {
    const Value k = indices({low_, high_});
    check(equal(k, 0) | ((k > -size_of(matrices, -2)) & (k < size_of(matrices, -1))),
          "the matrix does not have the diagonals", {k});
  }

  Value read(Value matrices, Value padding) const {
    require_inside(matrices);
    const Value columns = size_of(matrices, -1);
    const Geometry geometry = fit(size_of(matrices, -2), columns);
    Value diagonal = index(high_);
    if (low_ != high_) diagonal = diagonal - expand_dims(iota(index(count())), 1);
    const Value place = iota(geometry.longest) - offset(geometry, diagonal);
    const Value present = (place >= 0) & (place < length(geometry, diagonal));
    const Value cell = (place - minimum(diagonal, 0)) * columns + place + maximum(diagonal, 0);
    const Value found =
        gather(merge_axes(matrices, matrices.rank() - 2, matrices.rank()), where(present, cell, 0), -1);
    return low_ == high_ ? found : select(present, found, padding);
  }

  // `background` is a scalar, or the matrices to change.
  Value write(Value stored, Value rows, Value columns, Value background) const {
    const Geometry geometry = fit(rows, columns);
    check(
        equal(size_of(stored, -1), geometry.longest),
        "the given and the needed length of the diagonals differ:", {size_of(stored, -1), geometry.longest});
    if (low_ != high_)
      check(equal(size_of(stored, -2), index(count())), "k does not suit the number of diagonals");
    const Value column = iota(columns);
    const Value diagonal = column - expand_dims(iota(rows), 1);
    const Value present = (diagonal >= index(low_)) & (diagonal <= index(high_));
    const Value place = column - maximum(diagonal, 0) + offset(geometry, diagonal);
    const Value cell = where(present, (index(high_) - diagonal) * geometry.longest + place, 0);
    const Value flat = merge_axes(stored, stored.rank() - stored_rank(), stored.rank());
    return select(present, gather(flat, cell, -1), background);
  }

 private:
  struct Geometry {
    Value rows, columns, longest;
  };

  int64_t count() const { return high_ - low_ + 1; }

  Geometry fit(Value rows, Value columns) const {
    return {rows, columns,
            minimum(rows + index(std::min<int64_t>(high_, 0)), columns - index(std::max<int64_t>(low_, 0)))};
  }

  static Value length(const Geometry& geometry, Value diagonal) {
    return minimum(geometry.rows + minimum(diagonal, 0), geometry.columns - maximum(diagonal, 0));
  }

  Value offset(const Geometry& geometry, Value diagonal) const {
    if (low_ == high_) return index(0);
    const Value slack = geometry.longest - length(geometry, diagonal);
    return select(diagonal > 0, right_above_ ? slack : index(0), right_below_ ? slack : index(0));
  }

  int64_t low_ = 0;
  int64_t high_ = 0;
  bool right_above_ = false;
  bool right_below_ = false;
};

Value zero_of(Value x) { return zeros(x.dtype(), indices({})); }

Values lower_matrix_diag_part(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 2, "the input");
  return {
      Band(node, 1).read(x, node.input_count() > 2 ? with_rank(node[2], 0, "padding_value") : zero_of(x))};
}

Values lower_matrix_set_diag(const OpNode& node) {
  const Band band(node, 2);
  const Value x = with_rank_at_least(node[0], 2, "the input");
  const Value stored = with_rank(node[1], x.rank() - 2 + band.stored_rank(), "the diagonal");
  for (int axis = 0; axis < x.rank() - 2; ++axis) require_same_size(x, axis, stored, axis, "the batch sizes");
  band.require_inside(x);
  return {band.write(stored, size_of(x, -2), size_of(x, -1), x)};
}

// A size of -1 is the least that holds the band. If both are -1, the matrix is square.
Values lower_matrix_diag(const OpNode& node) {
  const Band band(node, 1);
  const Value stored = with_rank_at_least(node[0], band.stored_rank(), "the diagonal");
  const Value longest = size_of(stored, -1);
  if (node.input_count() == 1) return {band.write(stored, longest, longest, zero_of(stored))};
  const Value rows = as_index(node[2]);
  const Value columns = as_index(node[3]);
  const Value side = maximum(band.least_rows(longest), band.least_columns(longest));
  const Value square = equal(rows, -1) & equal(columns, -1);
  const auto resolved = [&](Value size, Value least) {
    return select(square, side, select(equal(size, -1), least, size));
  };
  return {band.write(stored, resolved(rows, band.least_rows(longest)),
                     resolved(columns, band.least_columns(longest)), with_rank(node[4], 0, "padding_value"))};
}

Values lower_band_part(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 2, "the input");
  const Value below = as_index(with_rank(node[1], 0, "num_lower"));
  const Value above = as_index(with_rank(node[2], 0, "num_upper"));
  check((below <= size_of(x, -2)) & (above <= size_of(x, -1)),
        "the band is wider than the matrix: num_lower and num_upper are", {below, above});
  const Value diagonal = iota(size_of(x, -1)) - expand_dims(iota(size_of(x, -2)), 1);
  return {select(((below < 0) | (diagonal >= -below)) & ((above < 0) | (diagonal <= above)), x, zero_of(x))};
}

Values lower_diag(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 1, "the diagonal");
  const Value matrix = Band(node, 1).write(flatten(x), size_of(x), size_of(x), zero_of(x));
  return {reshape(matrix, make_shape({shape_of(x), shape_of(x)}))};
}

Values lower_diag_part(const OpNode& node) {
  const Value x = with_rank_at_least(node[0], 2, "the input");
  const int half = x.rank() / 2;
  if (x.rank() % 2 != 0) fail("the input must have an even rank, but has shape {}", to_string(x.shape()));
  for (int axis = 0; axis < half; ++axis)
    require_same_size(x, axis, x, half + axis, "the two halves of the shape");
  const Value side = count_of(x, 0, half);
  return {reshape(gather(flatten(x), iota(side) * (side + 1)), shape_of(x, 0, half))};
}

constexpr OpEntry kOps[] = {
    {"Diag", lower_diag},
    {"DiagPart", lower_diag_part},
    {"MatrixDiag MatrixDiagV2 MatrixDiagV3 BatchMatrixDiag", lower_matrix_diag},
    {"MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 BatchMatrixDiagPart", lower_matrix_diag_part},
    {"MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 BatchMatrixSetDiag", lower_matrix_set_diag},
    {"MatrixBandPart BatchMatrixBandPart", lower_band_part},
};

}  // namespace

OpTable diagonal_ops() { return kOps; }

}  // namespace thaw::tf
