// The host ops on the structure of ragged and sparse tensors, as sums, sorts and gathers. host_ops/sparse.h
// says what each one gives.

#include "export/rewrite/rewrites.h"
#include "host_ops/sparse.h"

namespace thaw::onnx {
namespace {

using namespace ir;

Value without_first(Value x) { return slice_axis(x, 0, index(1), size_of(x, 0) - 1); }
Value without_last(Value x) { return slice_axis(x, 0, index(0), size_of(x, 0) - 1); }
Value longest_of(Value lengths) { return reduce_all(ReduceFn::Max, concat({lengths, indices({0})}, 0)); }
Value where_true(Value mask) { return flatten(non_zero(mask)); }

Value counts_of(Value positions, Value size) {
  return scatter(zeros(DType::I64, make_shape({size})), expand_dims(positions, 1), full_like(positions, 1),
                 {BinaryFn::Add});
}

Value inverse_of(Value order) { return scatter(order, expand_dims(order, 1), iota(size_of(order, 0))); }

// One level of a ragged tensor.
struct Partition {
  static Partition of_lengths(Value lengths) {
    return {concat({indices({0}), cumulative_sum(lengths, 0)}, 0), lengths};
  }

  static Partition of_splits(Value given, Value count) {
    const Value splits = cast(given, DType::I64), lengths = without_first(splits) - without_last(splits);
    check(reduce_all(ReduceFn::Min, lengths >= 0) & equal(take(splits, 0, 0), 0) &
              equal(take(splits, 0, -1), count),
          "the row splits must rise from 0 to the number of values");
    return {splits, lengths};
  }

  Value row_count() const { return size_of(lengths, 0); }

  // Of each value: its row is the number of rows that end at or before it.
  Value rows() const {
    return without_last(cumulative_sum(counts_of(without_first(splits), take(splits, 0, -1) + 1), 0));
  }
  Value columns(Value rows) const { return iota(size_of(rows, 0)) - gather(splits, rows); }

  Value splits, lengths;
};

// Outermost first.
std::vector<Partition> nested_partitions(std::span<const Value> splits, Value count) {
  std::vector<Partition> levels(splits.size());
  for (size_t level = levels.size(); level-- > 0; count = levels[level].row_count())
    levels[level] = Partition::of_splits(splits[level], count);
  return levels;
}

Value splits_from_rows(Value given, Value row_count) {
  const Value rows = cast(given, DType::I64);
  check((without_last(concat({indices({0}), rows}, 0)) <= rows) & (rows < row_count),
        "the row ids must rise within the rows");
  return Partition::of_lengths(counts_of(rows, row_count)).splits;
}

Values ragged_range(const Values& in) {
  const DType dtype = is_integer(in[0].dtype()) ? DType::I64 : in[0].dtype();
  const Value shape = shape_of(flatten(in[0] + in[1] + in[2]));
  const auto each_row = [&](int operand) { return broadcast(cast(in[operand], dtype), shape); };
  const Value starts = each_row(0), limits = each_row(1), given = each_row(2);
  check(not_equal(given, 0), "a range cannot have a step of 0");
  const Value steps = where(equal(given, 0), 1, given);
  const Value lengths = is_integer(dtype) ? -floor_div(starts - limits, steps)
                                          : unary(UnaryFn::Ceil, (limits - starts) / steps);
  const Partition ranges = Partition::of_lengths(maximum(cast(lengths, DType::I64), 0));
  const Value rows = ranges.rows();
  return {ranges.splits, cast(gather(starts, rows) + cast(ranges.columns(rows), dtype) * gather(steps, rows),
                              in[0].dtype())};
}

Values gather_rows(const Partition& source, Value given) {
  const Value chosen = cast(given, DType::I64);
  check(chosen >= 0, "an index is negative");
  const Partition result = Partition::of_lengths(gather(source.lengths, chosen));
  const Value rows = result.rows();
  return {result.splits, gather(gather(source.splits, chosen), rows) + result.columns(rows)};
}

Values ragged_indices(const std::vector<Partition>& levels, Value count) {
  Values coordinates = {iota(count)}, sizes = {levels[0].row_count()};
  for (auto level = levels.rbegin(); level != levels.rend(); ++level) {
    const Value rows = gather(level->rows(), coordinates[0]);
    coordinates[0] = coordinates[0] - gather(level->splits, rows);
    coordinates.insert(coordinates.begin(), rows);
  }
  for (const Partition& level : levels) sizes.push_back(longest_of(level.lengths));
  return {stack(coordinates, 1), make_shape(sizes)};
}

// At each level, padding is one more row, which is empty.
Value ragged_sources(const std::vector<Partition>& levels, Value shape) {
  Value sources = minimum(iota(take(shape, 0, 0)), levels[0].row_count());
  for (const Partition& level : levels) {
    const std::optional<int64_t> known = known_elements(shape)[sources.rank()];
    const Value wanted = take(shape, 0, sources.rank());
    const Value columns = iota(known >= 0 ? wanted : where(wanted < 0, longest_of(level.lengths), wanted));
    const Value rows = expand_dims(sources, -1);
    sources = select(columns < gather(concat({level.lengths, indices({0})}, 0), rows),
                     gather(level.splits, rows) + columns, take(level.splits, 0, -1));
  }
  return sources;
}

Value ascending_order(Value keys) { return emit(Sort{false}, {keys, size_of(keys, 0)})[1]; }

// A radix sort of the rows, whose digits are the columns.
Value row_major_order(Value keys) {
  Value order = iota(size_of(keys, 0));
  for (int64_t column = keys.dim(1); column-- > 0;)
    order = gather(order, ascending_order(gather(take(keys, 1, column), order)));
  return order;
}

// (the distinct rows in order, where each given row is among them).
Values group_rows(Value keys) {
  const Value order = row_major_order(keys), sorted = gather(keys, order), places = iota(size_of(keys, 0));
  const Value differs = not_equal(sorted, gather(sorted, maximum(places - 1, 0)));
  const Value is_first = equal(places, 0) | (reduce(ReduceFn::Sum, cast(differs, DType::I64), {1}) > 0);
  return {gather(sorted, where_true(is_first)),
          gather(cumulative_sum(cast(is_first, DType::I64), 0) - 1, inverse_of(order))};
}

Values reshape_sparse(Value entries, Value from, Value wanted) {
  const Value count = reduce_all(ReduceFn::Prod, from);
  const Value to =
      select(equal(wanted, -1), count / maximum(abs(reduce_all(ReduceFn::Prod, wanted)), 1), wanted);
  check(equal(reduce_all(ReduceFn::Prod, to), count) & (to >= 0),
        "the sparse tensor does not fit its new shape");
  Value offsets = zeros(DType::I64, shape_of(entries, 0, 1));
  for (int64_t axis = 0; axis < from.dim(0); ++axis)
    offsets = offsets * take(from, 0, axis) + take(entries, 1, axis);
  Values coordinates(to.dim(0));
  for (int64_t axis = to.dim(0); axis-- > 0;) {
    const Value size = maximum(take(to, 0, axis), 1);
    coordinates[axis] = floor_mod(offsets, size);
    offsets = offsets / size;
  }
  return {stack(coordinates, 1), to};
}

Values fill_empty_rows(Value entries, Value row_count) {
  const Value rows = take(entries, 1, 0), count = size_of(entries, 0);
  check((rows >= 0) & (rows < row_count), "a row is out of range");
  const Value is_empty = equal(counts_of(rows, row_count), 0);
  const Value added =
      expand_dims(where_true(is_empty), 1) * cast(equal(iota(size_of(entries, 1)), 0), DType::I64);
  const Value all = concat({entries, added}, 0), order = ascending_order(take(all, 1, 0));
  return {gather(all, order), minimum(order, count), is_empty,
          slice_axis(inverse_of(order), 0, index(0), count)};
}

// A member of a set is its row's coordinates followed by its value.
Values combine_sets(const Values& in, host_ops::SetOperation operation) {
  const Value outer = without_last(in[2]);
  check(equal(outer, without_last(in[5])), "the sets are laid out in different shapes");
  const auto coordinates = [&](Value x) { return slice_axis(x, 1, index(0), index(in[0].dim(1) - 1)); };
  const auto members = [&](int first) {
    return concat({coordinates(in[first]), expand_dims(cast(in[first + 1], DType::I64), 1)}, 1);
  };
  const Values groups = group_rows(concat({members(0), members(3)}, 0));
  const auto is_in = [&](Value first, Value count) {
    return counts_of(slice_axis(groups[1], 0, first, count), size_of(groups[0], 0)) > 0;
  };
  const Value a = is_in(index(0), size_of(in[1], 0)), b = is_in(size_of(in[1], 0), size_of(in[4], 0));
  const Value by_operation[] = {a | b, a & b, ~b, ~a};
  const Value kept = gather(groups[0], where_true(by_operation[static_cast<int>(operation)]));
  const Values sets = group_rows(coordinates(kept));
  const Partition rows = Partition::of_lengths(counts_of(sets[1], size_of(sets[0], 0)));
  return {concat({coordinates(kept), expand_dims(rows.columns(sets[1]), 1)}, 1),
          cast(take(kept, 1, -1), in[1].dtype()), make_shape({outer, longest_of(rows.lengths)})};
}

// From (logits, lengths, blank, whether to merge repeats).
Values decode_greedily(const Values& in) {
  const Value logits = transpose(in[0], {1, 0, 2}), classes = size_of(logits, 2),
              times = iota(size_of(logits, 1));
  const Value lengths = expand_dims(cast(in[1], DType::I64), 1);
  check(lengths <= size_of(logits, 1), "a sequence is longer than the logits");
  check((in[2] >= -classes) & (in[2] < classes), "the blank is not one of the classes");
  const Value best = apply(ArgReduce{true, 2}, {logits});
  Value is_kept = (times < lengths) & not_equal(best, floor_mod(in[2], classes));
  if (number_in(in[3]) == 1)
    is_kept = is_kept & (equal(times, 0) | not_equal(best, gather(best, maximum(times - 1, 0), 1)));
  const Value places = non_zero(is_kept), rows = take(places, 1, 0);
  const Partition paths = Partition::of_lengths(reduce(ReduceFn::Sum, cast(is_kept, DType::I64), {1}));
  return {stack({rows, paths.columns(rows)}, 1), gather_nd(best, places),
          make_shape({paths.row_count(), longest_of(paths.lengths)}),
          -reduce(ReduceFn::Sum, where(times < lengths, reduce(ReduceFn::Max, logits, {2}), 0), {1}, true)};
}

}  // namespace

Values spell_structure(const Node& old, const Values& in) {
  const auto has_known_width = [&] { return in[0].dim(1) != kUnknown; };
  switch (old.op.get<Host>().id.fn) {
    case HostFn::RowIds: return {Partition::of_splits(in[0], in[1]).rows()};
    case HostFn::RowSplits: return {splits_from_rows(in[0], in[1])};
    case HostFn::RaggedRange: return ragged_range(in);
    case HostFn::GatherRows: return gather_rows(Partition::of_splits(in[0], in[1]), in[2]);
    case HostFn::RaggedIndices: {
      const size_t depth = old.types[1].shape[0] - 1;
      return ragged_indices(nested_partitions(std::span(in).first(depth), in[depth]), in[depth]);
    }
    case HostFn::RaggedSources: {
      const size_t depth = old.types[0].rank() - 1;
      return {ragged_sources(nested_partitions(std::span(in).first(depth), in[depth]), in[depth + 1])};
    }
    case HostFn::SparseOrder: return has_known_width() ? Values{row_major_order(in[0])} : Values();
    case HostFn::GroupIndices: return has_known_width() ? group_rows(in[0]) : Values();
    case HostFn::ReshapeSparse:
      return in[1].dim(0) > 0 && in[2].dim(0) > 0 ? reshape_sparse(in[0], in[1], in[2]) : Values();
    case HostFn::FillEmptyRows: return fill_empty_rows(in[0], in[1]);
    case HostFn::CombineSets:
      if (!has_known_width() || !is_integer(in[1].dtype())) return {};
      return combine_sets(in, static_cast<host_ops::SetOperation>(in[6].constant()->item<int64_t>()));
    case HostFn::GreedyCtc: return decode_greedily(in);
    default: return {};
  }
}

}  // namespace thaw::onnx
