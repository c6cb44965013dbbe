#include "ir/infer.h"

#include "base/error.h"
#include "base/limits.h"
#include "ir/build.h"
#include "ir/operands.h"
#include "ir/state.h"

namespace thaw::ir {
namespace {

bool takes(UnaryFn fn, DType dtype) {
  switch (fn) {
    case UnaryFn::Neg:
    case UnaryFn::Abs:
    case UnaryFn::Sign: return is_number(dtype);
    case UnaryFn::Not: return is_integer(dtype) || dtype == DType::Bool;
    case UnaryFn::Popcount: return is_integer(dtype);
    case UnaryFn::Floor:
    case UnaryFn::Ceil:
    case UnaryFn::Round: return is_real(dtype);
    case UnaryFn::Erf:
    case UnaryFn::Erfc:
    case UnaryFn::Softplus: return is_float(dtype);
    default: return is_float(dtype) || is_complex(dtype);
  }
}

bool takes(BinaryFn fn, DType dtype) {
  switch (fn) {
    case BinaryFn::Add: return is_number(dtype) || dtype == DType::String;
    case BinaryFn::FloorDiv:
    case BinaryFn::Mod:
    case BinaryFn::FloorMod: return is_real(dtype);
    case BinaryFn::Min:
    case BinaryFn::Max: return is_ordered(dtype);
    case BinaryFn::Atan2: return is_float(dtype);
    case BinaryFn::And:
    case BinaryFn::Or:
    case BinaryFn::Xor: return is_integer(dtype) || dtype == DType::Bool;
    case BinaryFn::ShiftLeft:
    case BinaryFn::ShiftRight: return is_integer(dtype);
    default: return is_number(dtype);
  }
}

bool takes(ReduceFn fn, DType dtype) {
  return fn == ReduceFn::Min || fn == ReduceFn::Max ? is_ordered(dtype) : is_number(dtype);
}

template <class Fn>
void expect_dtype_for(Fn fn, const Type& type) {
  expect_dtype(takes(fn, type.dtype), name_of(fn), type);
}

void expect_axis(int axis, const Type& type) {
  if (axis < 0 || axis >= type.rank()) fail("axis {} is out of range for {}", axis, to_string(type));
}

Type infer_bitcast(const Type& x, DType dtype) {
  expect_dtype(is_plain(x.dtype) && is_plain(dtype) && (dtype != DType::Bool || x.dtype == dtype), "bitcast",
               x);
  const auto from = static_cast<int64_t>(size_of(x.dtype)), to = static_cast<int64_t>(size_of(dtype));
  Shape shape = x.shape;
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    if (shape.empty() || differ(shape.back(), to / from)) {
      fail("to be read as {}, {} needs a last axis of size {}", name_of(dtype), to_string(x), to / from);
    }
    shape.pop_back();
  }
  return {dtype, shape};
}

Type infer_reshape(const Type& x, const Elements& sizes) {
  Shape shape;
  for (const auto& size : sizes) shape.push_back(size.value_or(kUnknown));
  const auto refuse = [&] { fail("cannot reshape {} to {}", thaw::to_string(x.shape), to_string(sizes)); };
  const auto free_count = std::ranges::count(sizes, std::optional<int64_t>(-1));
  if (free_count > 1 || std::ranges::any_of(shape, [](int64_t size) { return size < -1; })) refuse();
  if (!is_static(x.shape) || std::ranges::count(shape, kUnknown) > free_count) return {x.dtype, shape};

  if (free_count == 1) {
    // As in TensorFlow, an explicit 0 cancels the zeros of x, so that [0,6] can become [0,-1,2].
    const auto positive_product = [](Shape factors) {
      std::erase_if(factors, [](int64_t size) { return size <= 0; });
      return element_count(factors);
    };
    const bool has_zero = std::ranges::count(shape, 0) > 0;
    const int64_t total = has_zero ? positive_product(x.shape) : element_count(x.shape);
    *std::ranges::find(shape, kUnknown) = total / positive_product(shape);
  }
  if (element_count(shape) != element_count(x.shape)) refuse();
  return {x.dtype, shape};
}

Type infer_transpose(const Type& x, const std::vector<int>& permutation) {
  if (permutation.size() != x.rank()) {
    fail("a permutation of {} axes cannot transpose {}", permutation.size(), to_string(x));
  }
  Shape shape;
  for (int axis : permutation) {
    expect_axis(axis, x);
    if (std::ranges::count(permutation, axis) > 1) fail("axis {} occurs twice in a permutation", axis);
    shape.push_back(x.shape[axis]);
  }
  return {x.dtype, shape};
}

Type infer_broadcast(const Type& x, const Shape& shape) {
  bool fits = x.rank() <= shape.size();
  for (int i = 1; fits && i <= x.rank(); ++i) {
    fits = x.shape.end()[-i] == 1 || !differ(x.shape.end()[-i], shape.end()[-i]);
  }
  if (!fits) fail("cannot broadcast {} to {}", thaw::to_string(x.shape), thaw::to_string(shape));
  return {x.dtype, shape};
}

void expect_slice_inside(const Type& x, const Elements& starts, const Shape& sizes, const Shape& steps) {
  if (starts.size() != x.rank() || sizes.size() != x.rank() || steps.size() != x.rank()) {
    fail("a slice of {} needs a start, a size and a step for each axis", to_string(x));
  }
  if (std::ranges::count(steps, 0) > 0) fail("a slice cannot have a step of 0");
  if (element_count(sizes) <= 0) return;  // It is empty, or may turn out to be.
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t limit = x.shape[axis];
    if (limit == kUnknown) continue;
    bool inside = sizes[axis] <= limit;
    if (starts[axis]) {
      const __int128 first = *starts[axis], last = first + __int128{sizes[axis] - 1} * steps[axis];
      inside = first >= 0 && first < limit && last >= 0 && last < limit;
    }
    if (!inside) {
      fail("a slice of size {} from {} lies outside the shape {}", thaw::to_string(sizes), to_string(starts),
           thaw::to_string(x.shape));
    }
  }
}

int64_t add_sizes(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  if (__builtin_add_overflow(a, b, &a)) fail("an axis would have too many elements");
  return a;
}

Type infer_concat(const Operands& in, int axis) {
  Type result = in[0];
  expect_axis(axis, result);
  for (int i = 1; i < in.size(); ++i) {
    in.expect_same_dtype(0, i);
    Shape part = in[i].shape;
    if (part.size() == result.rank()) part[axis] = result.shape[axis];
    if (!refine(result.shape, part)) {
      fail("cannot join {} and {} along axis {}", to_string(in[0]), to_string(in[i]), axis);
    }
    result.shape[axis] = add_sizes(result.shape[axis], in[i].shape[axis]);
  }
  return result;
}

Type infer_pad(const Operands& in, Pad::Mode mode) {
  Type result = in[0];
  in.expect_same_dtype(0, 2);
  expect_rank(in[2], 0, "the value to pad with");
  const Elements paddings = in.elements(1, {result.rank(), 2}, "the paddings");
  for (int i = 0; i < paddings.size(); ++i) {
    const int64_t size = in[0].shape[i / 2], padding = paddings[i].value_or(0);
    if (padding < 0) fail("the paddings {} must not be negative", to_string(paddings));
    if (mode != Pad::Mode::Constant && size != kUnknown && padding > 0 &&
        padding > size - (mode == Pad::Mode::Reflect)) {
      fail("an axis of size {} is too short to mirror {} elements", size, padding);
    }
    result.shape[i / 2] = add_sizes(result.shape[i / 2], paddings[i].value_or(kUnknown));
  }
  return result;
}

const Type& expect_indices(const Type& indices) {
  if (indices.dtype != DType::I32 && indices.dtype != DType::I64) {
    fail("indices must be int32 or int64, but are {}", name_of(indices.dtype));
  }
  return indices;
}

Type infer_gather(const Type& x, const Type& indices, const Gather& op) {
  expect_axis(op.axis, x);
  if (op.batch_dims < 0 || op.batch_dims > std::min(op.axis, indices.rank())) {
    fail("cannot gather along axis {} with {} batch axes of {}", op.axis, op.batch_dims, to_string(indices));
  }
  Shape shape(x.shape.begin(), x.shape.begin() + op.batch_dims);
  if (!refine(shape, {indices.shape.begin(), indices.shape.begin() + op.batch_dims})) {
    fail("the batch axes of {} and of its indices {} differ", to_string(x), to_string(indices));
  }
  shape.insert(shape.end(), x.shape.begin() + op.batch_dims, x.shape.begin() + op.axis);
  shape.insert(shape.end(), indices.shape.begin() + op.batch_dims, indices.shape.end());
  shape.insert(shape.end(), x.shape.begin() + op.axis + 1, x.shape.end());
  return {x.dtype, shape};
}

// The slices of x that `indices` addresses. `rank` is that of the result, if something else tells it.
Type addressed_slices(const Type& x, const Type& indices, std::optional<int> rank = {}) {
  if (indices.rank() == 0) fail("indices need a last axis that holds the coordinates");
  int64_t depth = indices.shape.back();
  if (depth == kUnknown && !rank) needs_static("the number of coordinates must be known before the run");
  if (depth == kUnknown) depth = x.rank() + indices.rank() - 1 - *rank;
  if (depth < 0 || depth > x.rank()) fail("{} coordinates cannot address {}", depth, to_string(x));
  Shape shape(indices.shape.begin(), indices.shape.end() - 1);
  shape.insert(shape.end(), x.shape.begin() + depth, x.shape.end());
  return {x.dtype, shape};
}

Type infer_scatter(const Operands& in, const Scatter& op) {
  in.expect_same_dtype(0, 2);
  if (op.combine) expect_dtype_for(*op.combine, in[0]);
  Shape expected = addressed_slices(in[0], expect_indices(in[1]), in[2].rank()).shape;
  if (!refine(expected, in[2].shape)) {
    fail("the updates have shape {}, but the indices address {}", thaw::to_string(in[2].shape),
         thaw::to_string(expected));
  }
  return in[0];
}

Type infer_reduce(const Type& x, const Reduce& op) {
  expect_dtype_for(op.fn, x);
  Type result = x;
  int previous = x.rank();
  for (auto axis = op.axes.rbegin(); axis != op.axes.rend(); previous = *axis++) {
    expect_axis(*axis, x);
    if (*axis >= previous) fail("the axes to reduce must be distinct and ascending");
    result.shape[*axis] = 1;
    if (!op.keep_dims) result.shape.erase(result.shape.begin() + *axis);
  }
  return result;
}

Type infer_arg_reduce(const Type& x, int axis) {
  expect_axis(axis, x);
  expect_dtype(is_ordered(x.dtype), "arg_reduce", x);
  if (x.shape[axis] == 0)
    fail("axis {} of {} is empty, so it has no largest or smallest element", axis, to_string(x));
  Shape shape = x.shape;
  shape.erase(shape.begin() + axis);
  return {DType::I64, shape};
}

std::vector<Type> infer_sort(const Type& x, int64_t count) {
  expect_axis(0, x);
  expect_dtype(is_ordered(x.dtype), "sort", x);
  if (x.shape.back() != kUnknown && count > x.shape.back()) {
    fail("cannot take the first {} of {} elements", count, x.shape.back());
  }
  Shape shape = x.shape;
  shape.back() = count;
  return {{x.dtype, shape}, {DType::I64, shape}};
}

Type infer_random(const Random& op, const Shape& shape) {
  const Type result{op.dtype, shape};
  expect_dtype(op.distribution == Random::Distribution::Bits ? is_integer(op.dtype) : is_float(op.dtype),
               "random", result);
  return result;
}

// The shape of a list's items, with what the optional operand at `position` adds.
Shape item_shape(const Operands& in, int position) {
  const Type& list = in.list(0);
  const bool is_unranked = list.form == Type::Form::BlankList && list.shape.empty();
  if (position == in.size()) {
    if (is_unranked) fail("no item of the list has been set, and their shape was not declared");
    return list.shape;
  }
  const Elements given = in.vector(position, "an item's shape");
  Shape shape = is_unranked ? Shape(given.size(), kUnknown) : list.shape;
  if (given.size() != shape.size())
    fail("an item of {} cannot have shape {}", to_string(list), to_string(given));
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = std::max(given[axis].value_or(kUnknown), kUnknown);
    // The operand speaks only for items that are not set.
    if (list.form == Type::Form::BlankList && shape[axis] == kUnknown) shape[axis] = size;
    if (differ(shape[axis], size) || (list.form == Type::Form::List && !given[axis])) shape[axis] = kUnknown;
  }
  return shape;
}

// The index, if it is known.
std::optional<int64_t> list_index(const Operands& in, bool grow) {
  const int64_t length = in.list(0).length;
  const std::optional<int64_t> index = in.elements(1, {}, "a list index")[0];
  if (index && *index < 0) fail("the list index {} is negative", *index);
  if (index && !grow && length != kUnknown && *index >= length) {
    fail("index {} is out of range for a list of {} items", *index, length);
  }
  return index;
}

Type infer_list_set(const Operands& in, bool grow) {
  Type list = in.list(0);
  const std::optional<int64_t> index = list_index(in, grow);
  if (grow && list.length != kUnknown)
    list.length = index ? std::max(list.length, add_sizes(*index, 1)) : kUnknown;

  Type items{in[2].dtype, in[2].shape, Type::Form::List, list.length};
  const bool is_declared = list.form == Type::Form::BlankList && !list.shape.empty();
  if (items.dtype != list.dtype || (is_declared && !refine(items.shape, list.shape))) {
    fail("{} cannot be an item of {}", to_string(in[2]), to_string(list));
  }
  const std::optional<Type> joined = join(list, items);
  if (!joined)
    unsupported("the items of a list must have one rank, but {} is put in {}", to_string(in[2]),
                to_string(list));
  return *joined;
}

std::vector<Type> infer_list_op(const Op& op, const Operands& in) {
  switch (op.kind()) {
    case Kind::ListNew: {
      const auto& [dtype, declared] = op.get<ListNew>();
      const bool is_exact = declared && is_static(*declared);
      return {{dtype, declared.value_or(Shape()), is_exact ? Type::Form::List : Type::Form::BlankList,
               in.count(0, "a list's length")}};
    }
    case Kind::ListFrom:
      expect_axis(0, in[0]);
      return {{in[0].dtype, {in[0].shape.begin() + 1, in[0].shape.end()}, Type::Form::List, in[0].shape[0]}};
    case Kind::ListLength: in.list(0); return {{DType::I64}};
    case Kind::ListResize: {
      Type list = in.list(0);
      list.length = in.count(1, "a list's length");
      return {list};
    }
    case Kind::ListGet: list_index(in, false); return {{in.list(0).dtype, item_shape(in, 2)}};
    case Kind::ListSet: return {infer_list_set(in, op.get<ListSet>().grow)};
    case Kind::ListStack: {
      Shape shape = item_shape(in, 1);
      shape.insert(shape.begin(), in.list(0).length);
      return {{in.list(0).dtype, shape}};
    }
    default: {
      const Type& list = in.list(0);
      Shape shape = item_shape(in, 1);
      if (shape.empty()) fail("a list of scalars cannot be joined along an axis");
      shape[0] = element_count(Shape{list.length, shape[0]});
      return {{list.dtype, shape}, {DType::I64, {list.length}}};
    }
  }
}

void expect_operand_count(Kind kind, int count) {
  static constexpr int kAny = INT32_MAX;
  const auto [least, most] = [kind]() -> std::pair<int, int> {
    using enum Kind;
    const auto among = [kind](std::initializer_list<Kind> kinds) {
      return std::ranges::count(kinds, kind) > 0;
    };
    if (among({Param, Const, ReadVar})) return {0, 0};
    if (among({Binary, Compare, Reshape, Broadcast, Gather, GatherNd, Sort, MatMul, Conv, PoolGrad, Dilate,
               Resample, ListResize})) {
      return {2, 2};
    }
    if (among({Select, Slice, UpdateSlice, Pad, Scatter, ConvTranspose, ConvFilterGrad, ListSet}))
      return {3, 3};
    if (among({Concat, Check})) return {1, kAny};
    if (kind == ListGet) return {2, 3};
    if (kind == Host) return {0, kAny};
    return {1, kind == ListStack ? 2 : 1};
  }();
  if (count < least || count > most) fail("{} cannot take {} operands", name_of(kind), count);
}

std::vector<Type> infer_types(const Op& op, const Operands& in) {
  switch (op.kind()) {
    case Kind::Param: return {op.get<Param>().type};
    case Kind::Const:
      if (!op.get<Const>().value.defined() || op.get<Const>().value.dtype() == DType::List) {
        fail("a constant needs a tensor");
      }
      return {type_of(op.get<Const>().value)};
    case Kind::Iota: return {{DType::I64, {in.count(0, "a count")}}};
    case Kind::ShapeOf: return {{DType::I64, {in[0].rank()}}};
    case Kind::Unary: expect_dtype_for(op.get<Unary>().fn, in[0]); return {in[0]};
    case Kind::Binary:
      in.expect_same_dtype(0, 1);
      expect_dtype_for(op.get<Binary>().fn, in[0]);
      return {{in[0].dtype, broadcast_shapes(in[0].shape, in[1].shape)}};
    case Kind::Compare: {
      const CompareFn fn = op.get<Compare>().fn;
      in.expect_same_dtype(0, 1);
      expect_dtype(is_equality(fn) || !is_complex(in[0].dtype), name_of(fn), in[0]);
      return {{DType::Bool, broadcast_shapes(in[0].shape, in[1].shape)}};
    }
    case Kind::Select:
      expect_condition(in[0]);
      in.expect_same_dtype(1, 2);
      return {{in[1].dtype, broadcast_shapes(in[0].shape, broadcast_shapes(in[1].shape, in[2].shape))}};
    case Kind::Cast: {
      const DType dtype = op.get<Cast>().dtype;
      if (dtype != in[0].dtype && !(is_plain(dtype) && is_plain(in[0].dtype))) {
        fail("cannot convert {} to {}", name_of(in[0].dtype), name_of(dtype));
      }
      return {{dtype, in[0].shape}};
    }
    case Kind::Bitcast: return {infer_bitcast(in[0], op.get<Bitcast>().dtype)};
    case Kind::Reshape: return {infer_reshape(in[0], in.vector(1, "a shape"))};
    case Kind::Transpose: return {infer_transpose(in[0], op.get<Transpose>().permutation)};
    case Kind::Broadcast: return {infer_broadcast(in[0], in.shape(1))};
    case Kind::Slice: {
      const Shape sizes = in.shape(2, in[0].rank());
      expect_slice_inside(in[0], in.elements(1, {in[0].rank()}, "the starts"), sizes, op.get<Slice>().steps);
      return {{in[0].dtype, sizes}};
    }
    case Kind::UpdateSlice:
      in.expect_same_dtype(0, 1);
      expect_slice_inside(in[0], in.elements(2, {in[0].rank()}, "the starts"), in[1].shape,
                          op.get<UpdateSlice>().steps);
      return {in[0]};
    case Kind::Concat: return {infer_concat(in, op.get<Concat>().axis)};
    case Kind::Pad: return {infer_pad(in, op.get<Pad>().mode)};
    case Kind::Gather: return {infer_gather(in[0], expect_indices(in[1]), op.get<Gather>())};
    case Kind::GatherNd: return {addressed_slices(in[0], expect_indices(in[1]))};
    case Kind::Scatter: return {infer_scatter(in, op.get<Scatter>())};
    case Kind::Reduce: return {infer_reduce(in[0], op.get<Reduce>())};
    case Kind::ArgReduce: return {infer_arg_reduce(in[0], op.get<ArgReduce>().axis)};
    case Kind::Cumulative:
      if (op.get<Cumulative>().fn == ReduceFn::Mean) fail("there is no cumulative mean");
      expect_axis(op.get<Cumulative>().axis, in[0]);
      expect_dtype_for(op.get<Cumulative>().fn, in[0]);
      return {in[0]};
    case Kind::Sort: return infer_sort(in[0], in.count(1, "the number of elements to take"));
    case Kind::NonZero: expect_condition(in[0]); return {{DType::I64, {kUnknown, in[0].rank()}}};
    case Kind::Unique:
      expect_axis(0, in[0]);
      return {{DType::I64, {kUnknown}}, {DType::I64, {in[0].shape[0]}}};
    case Kind::If:
    case Kind::While:
    case Kind::Composite: fail("{} cannot be built without its regions", name_of(op.kind()));
    case Kind::ReadVar: return {op.get<ReadVar>().variable->type()};
    case Kind::WriteVar: {
      const Variable& variable = *op.get<WriteVar>().variable;
      if (Shape shape = in[0].shape;
          in[0].dtype != variable.type().dtype || !refine(shape, variable.type().shape)) {
        fail("the variable {} is {}, and cannot take {}", quote(variable.name()), to_string(variable.type()),
             to_string(in[0]));
      }
      return {};
    }
    case Kind::Random: return {infer_random(op.get<Random>(), in.shape(0))};
    case Kind::Check: expect_condition(in[0]); return {};
    case Kind::Host: return op.get<Host>().infer(in.types());
    default:
      return family_of(op.kind()) == Family::List ? infer_list_op(op, in) : std::vector{infer_heavy(op, in)};
  }
}

}  // namespace

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  for (int i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const int64_t x = a.end()[-i], y = b.end()[-i];
    if (x != 1 && y != 1 && differ(x, y)) {
      fail("the shapes {} and {} do not broadcast together", thaw::to_string(a), thaw::to_string(b));
    }
    shape.end()[-i] = x == 1 || (x == kUnknown && y != 1) ? y : x;
  }
  return shape;
}

std::vector<Type> infer(const Op& op, std::span<const Type> operands, FunctionRef<Elements(int)> elements) {
  expect_operand_count(op.kind(), static_cast<int>(operands.size()));
  std::vector<Type> results = infer_types(op, Operands(operands, elements));
  for (const Type& result : results) {
    if (result.rank() > kMaxRank) fail("a tensor has rank {}, but the limit is {}", result.rank(), kMaxRank);
    if (std::ranges::any_of(result.shape, [](int64_t size) { return size < kUnknown; })) {
      fail("the shape {} has a negative size", thaw::to_string(result.shape));
    }
    element_count(result.shape);
  }
  return results;
}

std::vector<Type> infer(const Op& op, std::span<const Value> operands) {
  std::vector<Type> types;
  types.reserve(operands.size());
  for (Value operand : operands) types.push_back(operand.type());
  return infer(op, types, [&](int position) { return known_elements(operands[position]); });
}

}  // namespace thaw::ir
