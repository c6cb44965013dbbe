#pragma once

// The structure of sparse and ragged tensors. A sparse tensor has int64 indices[count, rank], a value for
// each, and a dense shape. Where values only move, a function gives `sources`, the position that each new
// value comes from, and leaves it to a gather; so nothing here depends on their dtype.

#include "host_ops/hashing.h"

namespace thaw::host_ops {

// Sparse

// (indices, shape) under `new_shape`, in which one size may be -1.
Tensors reshape_sparse(const Tensor& indices, const Tensor& shape, const Tensor& new_shape);

// The sources that put the indices in row-major order.
Tensor sparse_order(const Tensor& indices);

// (the distinct indices in row-major order, where each given index is among them).
Tensors group_indices(const Tensor& indices);

// Gives every empty row an entry, whose source is one past the last value, and sorts by row:
// (indices, sources, whether each row was empty, where each given entry went).
Tensors fill_empty_rows(const Tensor& indices, int64_t row_count);

// Sets are the values of a sparse tensor along its last axis.
struct Sparse {
  Tensor indices;
  Tensor values;
  Tensor shape;
};
enum class SetOperation { Union, Intersection, FirstOnly, SecondOnly };

// (indices, values, shape), each set in ascending order. Values are integers or strings.
Tensors combine_sets(const Sparse& first, const Sparse& second, SetOperation operation);

// The Levenshtein distance between the sequences along the last axes, as float32.
Tensor edit_distances(const Sparse& hypothesis, const Sparse& truth, bool normalize);

// Ragged

// The row of each of `count` values.
Tensor row_ids(const Tensor& row_splits, int64_t count);

// The inverse, for ascending ids.
Tensor row_splits_from_ids(const Tensor& ids, int64_t row_count);

// (row splits, values) of one range for each element of the operands, which are scalars or vectors.
Tensors ragged_range(const Tensor& starts, const Tensor& limits, const Tensor& steps);

// (row splits, sources) of the chosen rows of a ragged matrix with `count` values.
Tensors gather_rows(const Tensor& row_splits, int64_t count, const Tensor& rows);

// (indices, shape) of the sparse form of `count` values in nested rows, outermost first.
Tensors ragged_indices(std::span<const Tensor> nested_splits, int64_t count);

// The sources of the dense form, cut or padded to `shape`, where a negative size is the longest row's.
// The source of padding is `count`.
Tensor ragged_sources(std::span<const Tensor> nested_splits, int64_t count, const Tensor& shape);

// A ragged tensor travels through a loop as strings, each of which holds its row splits and values. Given
// (nested splits..., values), this packs the whole into a scalar, or each row into an element of a vector.
Tensor pack_ragged(std::span<const Tensor> parts, bool by_row);

// The inverse, for a scalar or a vector of strings that hold `depth` levels of splits. `no_values` has the
// dtype and the inner sizes that the result has if there are no strings.
Tensors unpack_ragged(const Tensor& packed, int64_t depth, const Tensor& no_values);

// Feature crosses

// A ragged matrix of strings or integers.
struct FeatureColumn {
  Tensor values;
  Tensor row_splits;
  bool hash_integers = false;  // By their low four bytes. Otherwise an integer is its own hash.
};

// Every way to choose a value from each column, row by row: (row splits, the choices joined).
Tensors cross_strings(std::span<const FeatureColumn> columns, std::string_view separator);

struct CrossHash {
  StringHash of_string;
  std::optional<uint64_t> seed;  // Without one, the first value's hash starts the chain.
  int64_t bucket_count = 0;      // Or none.
};

// The same, with the choices hashed to int64.
Tensors cross_hashes(std::span<const FeatureColumn> columns, const CrossHash& hash);

}  // namespace thaw::host_ops
