// Operations on the row partitions of ragged tensors.

#include <cmath>

#include "base/function_ref.h"
#include "host_ops/sparse.h"

namespace thaw::host_ops {
namespace {

// Counts are summed as doubles, which are exact up to here.
constexpr double kMostValues = 0x1p53;

// Nested rows, outermost first, each level checked against the next.
std::vector<Integers> nested_splits_of(std::span<const Tensor> nested_splits, int64_t count) {
  if (nested_splits.empty()) fail("a ragged tensor needs row splits");
  std::vector<Integers> levels(nested_splits.size());
  for (size_t level = levels.size(); level-- > 0;) {
    levels[level] = row_splits_of(nested_splits[level], count);
    count = std::ssize(levels[level]) - 1;
  }
  return levels;
}

Shape bounding_shape(const std::vector<Integers>& levels) {
  Shape shape = {std::ssize(levels[0]) - 1};
  for (const Integers& splits : levels) {
    int64_t longest = 0;
    for (size_t row = 1; row < splits.size(); ++row)
      longest = std::max(longest, splits[row] - splits[row - 1]);
    shape.push_back(longest);
  }
  return shape;
}

// [values, levels + 1], flattened.
Integers coordinates_of(const std::vector<Integers>& levels) {
  Integers outer(levels[0].size() - 1);
  for (int64_t row = 0; row < std::ssize(outer); ++row) outer[row] = row;
  int64_t rank = 1;
  for (const Integers& splits : levels) {
    Integers inner;
    claim_memory(static_cast<double>(splits.back()) * (rank + 1) * sizeof(int64_t));
    for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
      for (int64_t column = 0; column < splits[row + 1] - splits[row]; ++column) {
        inner.insert(inner.end(), &outer[row * rank], &outer[row * rank] + rank);
        inner.push_back(column);
      }
    }
    outer = std::move(inner);
    ++rank;
  }
  return outer;
}

template <class T>
double range_length(T start, T limit, T step) {
  if (step == 0) fail("a range cannot have a step of 0");
  if (step > 0 ? limit <= start : limit >= start) return 0;
  if constexpr (std::is_integral_v<T>) {
    const __int128 span = static_cast<__int128>(limit) - start + (step > 0 ? -1 : 1);
    const __int128 length = span / step + 1;
    return static_cast<double>(length);
  } else {
    return std::ceil(std::abs((limit - start) / step));
  }
}

template <class T>
Tensors ranges_as(const Tensor& starts, const Tensor& limits, const Tensor& steps, int64_t rows) {
  const Tensor operands[] = {convert(starts, dtype_of<T>), convert(limits, dtype_of<T>),
                             convert(steps, dtype_of<T>)};
  const auto operand = [&](int which, int64_t row) {
    return operands[which].template data<T>()[operands[which].rank() == 0 ? 0 : row];
  };
  Integers splits = {0};
  for (int64_t row = 0; row < rows; ++row) {
    const double end = splits.back() + range_length(operand(0, row), operand(1, row), operand(2, row));
    if (!(end <= kMostValues)) fail("the ranges would not fit in this machine's memory");
    splits.push_back(static_cast<int64_t>(end));
  }
  Tensor values(dtype_of<T>, {splits.back()});
  T* const value = values.data<T>();
  for (int64_t row = 0; row < rows; ++row) {
    const T start = operand(0, row);
    const T step = operand(2, row);
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i)
      value[i] = i == splits[row] ? start : value[i - 1] + step;
  }
  return {integer_vector(splits), convert(values, starts.dtype())};
}

Tensor hashes_of(const FeatureColumn& column, const StringHash& hash) {
  if (column.values.dtype() == DType::String) return map_strings<uint64_t>(column.values, hash);
  Tensor hashes = convert(column.values, DType::U64).clone();
  if (!column.hash_integers) return hashes;
  for (uint64_t& value : hashes.values<uint64_t>()) value = hash({reinterpret_cast<const char*>(&value), 4});
  return hashes;
}

// Calls `visit` with the position of the chosen value in each column, and returns the row splits.
Tensor for_each_choice(std::span<const FeatureColumn> columns, FunctionRef<void(const Integers&)> visit) {
  std::vector<Integers> splits;
  for (const FeatureColumn& column : columns) {
    splits.push_back(row_splits_of(column.row_splits, column.values.size()));
    if (splits.back().size() != splits[0].size()) {
      fail("the features to cross have {} and {} rows", splits[0].size() - 1, splits.back().size() - 1);
    }
  }
  Integers ends = {0};
  for (size_t row = 0; !splits.empty() && row + 1 < splits[0].size(); ++row) {
    double count = 1;
    for (const Integers& column : splits) count *= static_cast<double>(column[row + 1] - column[row]);
    if (count + ends.back() > kMostValues) fail("the crosses would not fit in this machine's memory");
    ends.push_back(ends.back() + static_cast<int64_t>(count));
  }
  claim_memory(static_cast<double>(ends.back()) * 2 * sizeof(std::string));
  Integers choice(columns.size());
  for (size_t row = 0; row + 1 < ends.size(); ++row) {
    for (int64_t number = 0; number < ends[row + 1] - ends[row]; ++number) {
      int64_t rest = number;
      for (size_t c = columns.size(); c-- > 0;) {
        const int64_t size = splits[c][row + 1] - splits[c][row];
        choice[c] = splits[c][row] + rest % size;
        rest /= size;
      }
      visit(choice);
    }
  }
  return integer_vector(ends);
}

}  // namespace

Tensor row_ids(const Tensor& row_splits, int64_t count) {
  const Integers splits = row_splits_of(row_splits, count);
  Tensor ids(DType::I64, {count});
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row) {
    std::fill(ids.data<int64_t>() + splits[row], ids.data<int64_t>() + splits[row + 1], row);
  }
  return ids;
}

Tensor row_splits_from_ids(const Tensor& ids, int64_t row_count) {
  if (row_count < 0 || row_count == INT64_MAX) fail("there cannot be {} rows", row_count);
  Tensor splits = Tensor::zeros(DType::I64, {row_count + 1});
  int64_t* const ends = splits.data<int64_t>() + 1;
  int64_t previous = 0;
  for (const int64_t row : integers_of(ids, "the row ids")) {
    if (row < previous || row >= row_count)
      fail("row ids must ascend within [0, {}), but one is {}", row_count, row);
    ++ends[row];
    previous = row;
  }
  for (int64_t row = 0; row < row_count; ++row) ends[row] += ends[row - 1];
  return splits;
}

Tensors ragged_range(const Tensor& starts, const Tensor& limits, const Tensor& steps) {
  std::optional<int64_t> rows;
  for (const Tensor* operand : {&starts, &limits, &steps}) {
    if (operand->rank() == 0) continue;
    rows = rows.value_or(operand->size());
    expect_shape(*operand, {*rows}, "the starts, limits and steps");
  }
  const auto ranges = is_integer(starts.dtype())     ? ranges_as<int64_t>
                      : starts.dtype() == DType::F64 ? ranges_as<double>
                                                     : ranges_as<float>;
  return ranges(starts, limits, steps, rows.value_or(1));
}

Tensors gather_rows(const Tensor& row_splits, int64_t count, const Tensor& rows) {
  const Integers splits = row_splits_of(row_splits, count);
  const Integers chosen = to_integers(rows);
  Integers ends = {0};
  for (const int64_t row : chosen) {
    if (row < 0 || row >= std::ssize(splits) - 1) fail("row {} is not among {} rows", row, splits.size() - 1);
    ends.push_back(ends.back() + splits[row + 1] - splits[row]);
  }
  Tensor sources(DType::I64, {ends.back()});
  int64_t* source = sources.data<int64_t>();
  for (const int64_t row : chosen) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) *source++ = i;
  }
  return {integer_vector(ends), sources};
}

Tensors ragged_indices(std::span<const Tensor> nested_splits, int64_t count) {
  const std::vector<Integers> levels = nested_splits_of(nested_splits, count);
  return {integer_tensor(coordinates_of(levels), {count, std::ssize(levels) + 1}),
          integer_vector(bounding_shape(levels))};
}

Tensor ragged_sources(std::span<const Tensor> nested_splits, int64_t count, const Tensor& shape) {
  const std::vector<Integers> levels = nested_splits_of(nested_splits, count);
  Shape sizes = bounding_shape(levels);
  expect_shape(shape, {std::ssize(sizes)}, "the dense shape");
  const Integers wanted = to_integers(shape);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = wanted[axis] < 0 ? sizes[axis] : wanted[axis];
  Tensor sources(DType::I64, sizes);
  int64_t* const source = sources.data<int64_t>();
  std::fill_n(source, sources.size(), count);
  const Integers coordinates = coordinates_of(levels);
  for (int64_t value = 0; value < count; ++value) {
    const int64_t* index = &coordinates[value * sizes.size()];
    int64_t offset = 0;
    size_t axis = 0;
    for (; axis < sizes.size() && index[axis] < sizes[axis]; ++axis)
      offset = offset * sizes[axis] + index[axis];
    if (axis == sizes.size()) source[offset] = value;
  }
  return sources;
}

Tensors cross_strings(std::span<const FeatureColumn> columns, std::string_view separator) {
  Tensors texts;
  for (const FeatureColumn& column : columns) {
    if (column.values.dtype() == DType::String) {
      texts.push_back(column.values);
      continue;
    }
    Strings numerals;
    for (const int64_t value : to_integers(column.values)) numerals.push_back(std::to_string(value));
    texts.push_back(string_vector(std::move(numerals)));
  }
  Strings crosses;
  const Tensor splits = for_each_choice(columns, [&](const Integers& choice) {
    std::string& cross = crosses.emplace_back();
    for (size_t c = 0; c < choice.size(); ++c) {
      if (c > 0) cross += separator;
      cross += claimed(texts[c].data<std::string>()[choice[c]]);
    }
    claimed(cross);
  });
  return {splits, string_vector(std::move(crosses))};
}

Tensors cross_hashes(std::span<const FeatureColumn> columns, const CrossHash& hash) {
  if (hash.bucket_count < 0) fail("there cannot be {} buckets", hash.bucket_count);
  Tensors hashes;
  for (const FeatureColumn& column : columns) hashes.push_back(hashes_of(column, hash.of_string));
  const uint64_t modulus = hash.bucket_count > 0 ? hash.bucket_count : INT64_MAX;
  Integers crosses;
  const Tensor splits = for_each_choice(columns, [&](const Integers& choice) {
    std::optional<uint64_t> chain = hash.seed;
    for (size_t c = 0; c < choice.size(); ++c) {
      const uint64_t next = hashes[c].data<uint64_t>()[choice[c]];
      chain = chain ? combine_fingerprints(*chain, next) : next;
    }
    crosses.push_back(static_cast<int64_t>(chain.value_or(0) % modulus));
  });
  return {splits, integer_vector(crosses)};
}

}  // namespace thaw::host_ops
