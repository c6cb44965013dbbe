// The ops of tf2xla that are functions of tensors, as generate() and jax2tf use them. Their meaning is in
// XLA's "Operation semantics", and the field numbers are those of xla_data.proto.

#include <numeric>

#include "frontends/tensorflow/import/walk.h"
#include "frontends/tensorflow/ops/axes.h"
#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tensorflow/ops/products.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

using namespace ir;

Axes other_axes(const Axes& axes, int rank) {
  Axes others = axis_range(0, rank);
  std::erase_if(others, [&](int axis) { return has(axes, axis); });
  return others;
}

Axes distinct_axes(const Shape& numbers, int rank) {
  Axes axes;
  for (const int64_t number : numbers) {
    if (number < 0 || number >= rank || has(axes, static_cast<int>(number)))
      fail("{} are not distinct axes of a tensor of rank {}", to_string(numbers), rank);
    axes.push_back(static_cast<int>(number));
  }
  return axes;
}

// The inverse of transpose().
Value scatter_axes(Value x, const Axes& places) {
  Axes sources(places.size());
  for (int axis = 0; axis < std::ssize(places); ++axis) sources.at(places[axis]) = axis;
  return transpose(x, sources);
}

class DimensionNumbers {
 public:
  explicit DimensionNumbers(const OpNode& node) : message_(node.text("dimension_numbers")) {}

  int axis(int field, int rank) const { return distinct_axes({io::integer_field(message_, field)}, rank)[0]; }

  Axes axes(int field, int rank) const {
    Shape numbers;
    for (io::Fields fields(message_); fields.next();) {
      if (fields.number() == field) fields.append_to(numbers);
    }
    return distinct_axes(numbers, rank);
  }

 private:
  std::string message_;
};

Values one_for_each_axis(Value vector, int rank, std::string_view what) {
  Values elements = elements_of(vector);
  if (elements.size() != rank) fail("{} must have {} entries, not {}", what, rank, elements.size());
  return elements;
}

// Slices

// A slice that would reach outside the tensor is moved back in.
Value clamped(Value start, Value size, Value limit) { return maximum(minimum(start, limit - size), 0); }

Value clamped_starts(Value x, Value given, const Values& sizes) {
  Values starts = one_for_each_axis(given, x.rank(), "the starts");
  for (int axis = 0; axis < x.rank(); ++axis)
    starts[axis] = clamped(starts[axis], sizes[axis], size_of(x, axis));
  return make_shape(starts);
}

Values lower_slice(const OpNode& node) {
  const Values sizes = one_for_each_axis(node[2], node[0].rank(), "the sizes");
  return {slice(node[0], clamped_starts(node[0], node[1], sizes), make_shape(sizes))};
}

Values lower_update_slice(const OpNode& node) {
  const Value x = node[0], update = with_rank(node[1], x.rank(), "the update");
  return {apply(UpdateSlice{Shape(x.rank(), 1)}, {x, update, clamped_starts(x, node[2], sizes_of(update))})};
}

bool is_zero(Value count) { return known_elements(count)[0] == 0; }

// Negative padding at either end crops.
Value pad_axis(Value x, int axis, Value fill, Value before, Value after, Value between) {
  const auto pad_ends = [&](Value y, int padded, Value low, Value high) {
    Values margins(2 * y.rank(), index(0));
    margins[2 * padded] = low;
    margins[2 * padded + 1] = high;
    return pad(y, reshape(make_shape(margins), indices({y.rank(), 2})), fill);
  };
  if (!is_zero(between)) {
    x = merge_axes(pad_ends(expand_dims(x, axis + 1), axis + 1, index(0), between), axis, axis + 2);
    x = slice_axis(x, axis, index(0), maximum(size_of(x, axis) - between, 0));
  }
  if (is_zero(before) && is_zero(after)) return x;
  const Value size = size_of(x, axis) + before + after;
  return slice_axis(pad_ends(x, axis, maximum(before, 0), maximum(after, 0)), axis, maximum(-before, 0),
                    size);
}

Values lower_pad(const OpNode& node) {
  Value x = node[0];
  const Value fill = with_rank(node[1], 0, "the padding value");
  const auto margins = [&](int position) { return one_for_each_axis(node[position], x.rank(), "padding"); };
  const Values before = margins(2), after = margins(3), between = margins(4);
  for (int axis = 0; axis < x.rank(); ++axis)
    x = pad_axis(x, axis, fill, before[axis], after[axis], between[axis]);
  return {x};
}

Values lower_broadcast_helper(const OpNode& node) {
  Values operands = node.inputs(0, 2);
  const int rank = std::max(operands[0].rank(), operands[1].rank());
  const Axes places = distinct_axes(node.constant_integers(2), rank);
  if (places.empty()) return operands;
  Value& lesser = operands[operands[0].rank() < operands[1].rank() ? 0 : 1];
  with_rank(lesser, static_cast<int>(places.size()), "the operand to broadcast");
  Values sizes(rank, index(1));
  for (int axis = 0; axis < lesser.rank(); ++axis) sizes[places[axis]] = size_of(lesser, axis);
  lesser = reshape(lesser, make_shape(sizes));
  return operands;
}

// Products

Values lower_dot(const OpNode& node) {
  constexpr int kMostLabels = 128;
  const DType dtype = node.dtype("preferred_element_type", node[0].dtype());
  const Value a = cast(node[0], dtype), b = cast(node[1], dtype);
  if (a.rank() + b.rank() > kMostLabels) unsupported("the operands have more than {} axes", kMostLabels);
  const DimensionNumbers numbers(node);
  const Axes a_batch = numbers.axes(3, a.rank());
  const Axes a_shared = a_batch + numbers.axes(1, a.rank());
  const Axes b_shared = numbers.axes(4, b.rank()) + numbers.axes(2, b.rank());
  if (a_shared.size() != b_shared.size()) fail("the operands must have as many batch and summed axes");

  std::string left(a.rank(), ' '), right(b.rank(), ' '), output;
  std::iota(left.begin(), left.end(), 'A');
  std::iota(right.begin(), right.end(), static_cast<char>('A' + a.rank()));
  for (size_t i = 0; i < a_shared.size(); ++i) right[b_shared[i]] = left[a_shared[i]];
  for (const int axis : a_batch + other_axes(a_shared, a.rank())) output += left[axis];
  for (const int axis : other_axes(b_shared, b.rank())) output += right[axis];
  return {einsum(fmt::format("{},{}->{}", left, right, output), {a, b})};
}

Shape positive_entries(const OpNode& node, int position, int count, std::string_view what) {
  Shape entries = node.constant_integers(position);
  if (entries.empty()) entries.assign(count, 1);
  if (entries.size() != count || std::ranges::any_of(entries, [](int64_t entry) { return entry < 1; }))
    fail("{} must be {} positive numbers, not {}", what, count, to_string(entries));
  return entries;
}

// Dilates and pads x from its axis `first` on. `padding` has a row for each of those.
Value spread(Value x, int first, Value fill, const Shape& dilations, Value padding) {
  const Values margins = one_for_each_axis(flatten(padding), 2 * std::ssize(dilations), "padding");
  for (int i = 0; i < std::ssize(dilations); ++i)
    x = pad_axis(x, first + i, fill, margins[2 * i], margins[2 * i + 1], index(dilations[i] - 1));
  return x;
}

Values lower_convolution(const OpNode& node) {
  if (node.integer("batch_group_count", 1) != 1) unsupported("groups of the batch are not supported");
  const DType dtype = node.dtype("preferred_element_type", node[0].dtype());
  const int rank = with_rank_at_least(node[0], 3, "the input").rank(), spatial = rank - 2;
  const DimensionNumbers numbers(node);
  const auto axis = [&](int field) { return Axes{numbers.axis(field, rank)}; };
  const Value x = transpose(cast(node[0], dtype), axis(7) + numbers.axes(11, rank) + axis(8));
  const Value filter = transpose(cast(node[1], dtype), numbers.axes(6, rank) + axis(3) + axis(4));
  const Value padded =
      spread(x, 1, scalar(dtype, 0), positive_entries(node, 4, spatial, "lhs_dilation"), node[3]);
  const Window window = {positive_entries(node, 2, spatial, "the strides"),
                         positive_entries(node, 5, spatial, "rhs_dilation"), false, Shape(spatial),
                         Shape(spatial)};
  const Value y = apply(Conv{window, node.constant_integer(6)}, {padded, filter});
  return {scatter_axes(y, axis(9) + numbers.axes(12, rank) + axis(10))};
}

// Reductions

std::optional<ReduceFn> reduction_by(BinaryFn fn) {
  switch (fn) {
    case BinaryFn::Add: return ReduceFn::Sum;
    case BinaryFn::Mul: return ReduceFn::Prod;
    case BinaryFn::Min: return ReduceFn::Min;
    case BinaryFn::Max: return ReduceFn::Max;
    default: return {};
  }
}

// What a function of two scalars does: one operation on them, or nothing if it returns the second.
std::optional<BinaryFn> combiner_of(const OpNode& node, std::string_view key) {
  Context& context = node.scope().context;
  const Type scalars[] = {{node[0].dtype()}, {node[0].dtype()}};
  const GraphPtr graph = trace(scalars, {}, [&](const Values& pair) {
    const Item result =
        call(context, function_of(node, key), {Item::tensor(pair[0]), Item::tensor(pair[1])}, {true})[0];
    return Values{result.is_tensor() ? result.value : pair[0]};
  });
  const Value result = graph->results[0];
  if (result == graph->params[1]) return {};
  const auto* binary = result.node->op.get_if<Binary>();
  if (binary && std::ranges::is_permutation(result.node->inputs, graph->params)) {
    if (reduction_by(binary->fn)) return binary->fn;
    if (node[0].dtype() == DType::Bool && binary->fn == BinaryFn::And) return BinaryFn::Min;
    if (node[0].dtype() == DType::Bool && binary->fn == BinaryFn::Or) return BinaryFn::Max;
  }
  unsupported("{} must be a sum, a product, a minimum or a maximum", quote(key));
}

struct Reducer {
  Reducer(const OpNode& node, std::string_view key) : start(with_rank(node[1], 0, "the initial value")) {
    const std::optional<BinaryFn> combiner = combiner_of(node, key);
    const std::optional<ReduceFn> found = combiner ? reduction_by(*combiner) : std::nullopt;
    if (!combiner || !found) unsupported("{} ignores an operand", quote(key));
    fn = *combiner;
    reduction = *found;
  }

  Value over(Value x, const Axes& axes) const { return reduce(reduction, x, axes); }
  Value finish(Value x) const { return binary(fn, x, start); }

  BinaryFn fn;
  ReduceFn reduction;
  Value start;
};

Values lower_reduce(const OpNode& node) {
  const Reducer reducer(node, "reducer");
  Axes axes = distinct_axes(node.list("dimensions_to_reduce").integers, node[0].rank());
  std::ranges::sort(axes);
  return {reducer.finish(reducer.over(node[0], axes))};
}

// A box can be reduced one axis at a time.
Values lower_reduce_window(const OpNode& node) {
  const Reducer reducer(node, "computation");
  const int rank = node[0].rank();
  const Shape sizes = positive_entries(node, 2, rank, "the window");
  const Shape strides = positive_entries(node, 3, rank, "the strides");
  const Shape dilations = positive_entries(node, 5, rank, "window_dilations");
  Value x = spread(node[0], 0, reducer.start, positive_entries(node, 4, rank, "base_dilations"), node[6]);
  for (int axis = 0; axis < rank; ++axis) {
    if (sizes[axis] == 1 && strides[axis] == 1) continue;
    const Value stride = index(strides[axis]), size = index(sizes[axis]), dilation = index(dilations[axis]);
    const Value count = maximum(floor_div(size_of(x, axis) - (size - 1) * dilation - 1, stride) + 1, 0);
    const Value taps = expand_dims(iota(size) * dilation, 1) + iota(count) * stride;
    x = reducer.over(gather(x, taps, axis), {axis});
  }
  return {reducer.finish(x)};
}

// Integers in the order that XLA gives floats: -NaN, -infinity, ..., -0, 0, ..., infinity, NaN.
Value in_total_order(Value x) {
  const size_t bytes = size_of(x.dtype());
  const Value bits = cast(bitcast(x, bytes == 8   ? DType::I64
                                     : bytes == 4 ? DType::I32
                                                  : DType::I16),
                          DType::I64);
  const int64_t lowest = INT64_MIN >> (64 - 8 * bytes);
  return select(bits < 0, index(lowest) - bits - 1, bits);
}

Values lower_sort(const OpNode& node) {
  const Value keys = with_rank_at_least(node[0], 1, "the keys");
  // ONNX cannot read the bits of a float.
  const bool by_bits = is_float(keys.dtype()) && !node.scope().context.is_for_export;
  const Value order = emit(Sort{false}, {by_bits ? in_total_order(keys) : keys, size_of(keys, -1)})[1];
  Values sorted;
  for (const Value x : node.inputs()) {
    require_same_shape(keys, x, "the keys and the values");
    sorted.push_back(gather(x, order, keys.rank() - 1, keys.rank() - 1));
  }
  return sorted;
}

// Gathering and scattering

// The windows of an operand that a batch of index vectors places. The two ops number their fields alike.
class Windows {
 public:
  Windows(const OpNode& node, Value operand, Value starts) : operand_(operand) {
    const DimensionNumbers numbers(node);
    const int vector_axis = numbers.axis(4, starts.rank() + 1);
    starts_ = vector_axis == starts.rank() ? expand_dims(starts, -1) : move_axis(starts, vector_axis, -1);
    placed_ = numbers.axes(3, operand.rank());
    check(equal(size_of(starts_, -1), index(std::ssize(placed_))), "the index vectors have the wrong length");
    batched_ = numbers.axes(5, operand.rank());
    for (const int axis : numbers.axes(6, starts.rank()))
      batch_sources_.push_back(axis - (axis > vector_axis));
    if (batched_.size() != batch_sources_.size()) fail("the operand and the indices differ in batch axes");
    spanned_ = other_axes(numbers.axes(2, operand.rank()) + batched_, operand.rank());
    const int rank = batch_rank() + static_cast<int>(spanned_.size());
    window_axes_ = numbers.axes(1, rank);
    if (window_axes_.size() != spanned_.size()) fail("the windows must have {} axes", spanned_.size());
    places_ = other_axes(window_axes_, rank) + window_axes_;
  }

  Value read(const Values& sizes) const {
    const Addressing at = address(sizes, false);
    const Value windows = gather_nd(transpose(operand_, at.order), at.positions);
    Values shape = {shape_of(starts_, 0, batch_rank())};
    for (const int axis : spanned_) shape.push_back(sizes[axis]);
    return scatter_axes(reshape(scatter_axes(windows, with_batch(at.order)), make_shape(shape)), places_);
  }

  Value write(Value updates, std::optional<BinaryFn> combine) const {
    with_rank(updates, static_cast<int>(places_.size()), "the updates");
    Values sizes(operand_.rank(), index(1));
    for (size_t i = 0; i < spanned_.size(); ++i) sizes[spanned_[i]] = size_of(updates, window_axes_[i]);
    const Addressing at = address(sizes, true);
    const Value windows = reshape(transpose(updates, places_),
                                  make_shape({shape_of(starts_, 0, batch_rank()), make_shape(sizes)}));
    return scatter_axes(scatter(transpose(operand_, at.order), at.positions,
                                transpose(windows, with_batch(at.order)), {combine, true}),
                        at.order);
  }

 private:
  struct Addressing {
    Axes order;       // Of the operand's axes. Those that every window spans whole come last.
    Value positions;  // [batch..., sizes of the other axes..., their number].
  };

  int batch_rank() const { return starts_.rank() - 1; }

  Axes with_batch(Axes order) const {
    for (int& axis : order) axis += batch_rank();
    return axis_range(0, batch_rank()) + order;
  }

  Value start_along(int axis) const {
    if (const auto placed = std::ranges::find(placed_, axis); placed != placed_.end())
      return cast(take(starts_, -1, placed - placed_.begin()), DType::I64);
    const auto batched = std::ranges::find(batched_, axis);
    if (batched == batched_.end()) return index(0);
    const int source = batch_sources_[batched - batched_.begin()];
    return align_left(iota(size_of(starts_, source)), batch_rank() - source);
  }

  // A window that reaches outside is moved back in, or else is given negative positions.
  Addressing address(const Values& sizes, bool skips) const {
    Axes addressed;
    for (int axis = 0; axis < operand_.rank(); ++axis) {
      if (has(placed_ + batched_, axis) || known_elements(sizes[axis])[0] != operand_.dim(axis))
        addressed.push_back(axis);
    }
    const int count = static_cast<int>(addressed.size());
    const Value batch = shape_of(starts_, 0, batch_rank());
    Values shape = {batch}, coordinates;
    for (const int axis : addressed) shape.push_back(sizes[axis]);
    for (int i = 0; i < count; ++i) {
      const Value size = sizes[addressed[i]], given = broadcast(start_along(addressed[i]), batch);
      Value start = clamped(given, size, size_of(operand_, addressed[i]));
      if (skips) start = select(equal(start, given), start, -size);
      const Value offsets = align_left(iota(size), count - i);
      coordinates.push_back(broadcast(align_left(start, batch_rank() + count) + offsets, make_shape(shape)));
    }
    return {addressed + other_axes(addressed, operand_.rank()),
            count > 0 ? stack(coordinates, -1) : zeros(DType::I64, make_shape({batch, index(0)}))};
  }

  Value operand_;
  Value starts_;        // [batch..., one for each of placed_].
  Axes placed_;         // Of the operand.
  Axes batched_;        // Of the operand: a window lies at its own position along an axis of the batch,
  Axes batch_sources_;  // which is this one.
  Axes spanned_;        // Of the operand: those that a window keeps,
  Axes window_axes_;    // and where they are among the axes of the windows.
  Axes places_;         // The same, after the places of the batch's axes.
};

using N = const OpNode&;

Values lower_gather(N n) {
  return {Windows(n, n[0], n[1]).read(one_for_each_axis(n[2], n[0].rank(), "the slice's sizes"))};
}

Values lower_scatter(N n) {
  return {Windows(n, n[0], n[1]).write(n[2], combiner_of(n, "update_computation"))};
}

Values lower_set_size(N n) {
  const int axis = axis_input(n, 1, n[0].rank());
  const Value size = as_index(n[2]), limit = size_of(n[0], axis);
  // XLA would bring back what an earlier such op cut off, or read past the end.
  check((size >= 0) & (size <= limit), "the axis can only be shortened; the new and old sizes are",
        {size, limit});
  return {slice_axis(n[0], axis, index(0), size)};
}

constexpr OpEntry kOps[] = {
    {"XlaDynamicSlice", lower_slice},
    {"XlaDynamicUpdateSlice", lower_update_slice},
    {"XlaPad", lower_pad},
    {"XlaBroadcastHelper", lower_broadcast_helper, "lhs_output rhs_output"},
    {"XlaDot XlaDotV2", lower_dot},
    {"XlaConv XlaConvV2", lower_convolution},
    {"XlaReduce", lower_reduce},
    {"XlaReduceWindow", lower_reduce_window},
    {"XlaSort", lower_sort},
    {"XlaKeyValueSort", lower_sort, "sorted_keys sorted_values"},
    {"XlaGather", lower_gather},
    {"XlaScatter", lower_scatter},
    {"XlaSetDynamicDimensionSize", lower_set_size},
    {"XlaSetBound", [](N n) -> Values { return {with_rank(n[0], 0, "the input")}; }},
    {"XlaOptimizationBarrier", [](N n) { return n.inputs(); }},
};

}  // namespace

OpTable xla_ops() { return kOps; }

}  // namespace thaw::tf
