// Shapes, and functions that only move elements.

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/convert.h"
#include "frontends/keras/functions/function.h"

namespace thaw::keras {
namespace {

using namespace ir;
using A = const Arguments&;

// Each is a node of the graph.
constexpr int64_t kMaxPieces = 1 << 16;

// Known sizes are numbers.
Object sizes_as_list(A a) {
  const Value x = a.tensor(0);
  List sizes;
  for (int axis = 0; axis < x.rank(); ++axis)
    sizes.push_back(x.dim(axis) == kUnknown ? Object(cast(size_of(x, axis), DType::I32))
                                            : Object(x.dim(axis)));
  return sizes;
}

Object add_axes(A a) {
  Value x = a.tensor(0);
  const Object axis = a[1].otherwise(-1);
  std::vector<int> axes = to_axes(axis, x.rank() + static_cast<int>(axis.integers().size()));
  std::ranges::sort(axes);
  for (const int each : axes) x = expand_dims(x, each);
  return x;
}

Object drop_axes(A a) {
  const Shape axes = a[1].otherwise(List()).integers();
  if (axes.empty() && !a.tensor(0).type().is_static())
    needs_static("squeeze without an axis needs known sizes");
  return a.apply("Squeeze", {a.tensor(0)}, {{"squeeze_dims", attribute::integers(axes)}});
}

Object permute(A a) {
  const Value x = a.tensor(0);
  std::vector<int> order = to_axes(a[1], x.rank());
  if (a[1].is_none()) std::ranges::reverse(order);
  return transpose(x, order);
}

Value swap_axes(Value x, int64_t first, int64_t second) {
  std::vector<int> order = tf::axis_range(0, x.rank());
  std::swap(order[normalize_axis(first, x.rank())], order[normalize_axis(second, x.rank())]);
  return transpose(x, order);
}

Object move_one_axis(A a) {
  const Value x = a.tensor(0);
  const std::vector<int> from = to_axes(a[1], x.rank()), to = to_axes(a[2], x.rank());
  if (from.size() != 1 || to.size() != 1) unsupported("moveaxis is supported for one axis at a time");
  return move_axis(x, from[0], to[0]);
}

Object join_along(A a) {
  const Values parts = with_common_dtype(a[0].items());
  if (parts.empty()) fail("{} needs some tensors", a.name);
  if (a.name.ends_with("stack")) return stack(parts, a.axis(1, 0, parts[0].rank() + 1));
  return concat(parts, a.axis(1, a.is_of("ops") ? 0 : -1, parts[0].rank()));
}

Object unstack(A a) {
  const Value x = a.tensor(0);
  const int axis = a.axis(2, 0, x.rank());
  const int64_t count = a.integer(1, x.dim(axis));
  if (count == kUnknown) needs_static("the number of tensors to unstack must be known");
  if (count > kMaxPieces) unsupported("unstacking more than {} tensors is not supported", kMaxPieces);
  check(equal(size_of(x, axis), index(count)), "the axis does not have as many items as are unstacked");
  List pieces;
  for (int64_t i = 0; i < count; ++i) pieces.emplace_back(take(x, axis, i));
  return pieces;
}

// A list gives TensorFlow the pieces' sizes, and Keras the places of the cuts.
Object split_along(A a) {
  const Value x = a.tensor(0), axis = index(a.axis(2, 0, x.rank()));
  Shape sizes = a[1].integers();
  if (a[1].is_number() && sizes[0] > kMaxPieces)
    unsupported("more than {} pieces are not supported", kMaxPieces);
  const auto split_by = [&](const char* op, const Values& inputs, int64_t count) {
    return Object::of(
        a.context.ops.lower({.op = op, .attributes = {{"num_split", attribute::integer(count)}}}, inputs));
  };
  if (a[1].is_number()) return split_by("Split", {axis, x}, sizes[0]);
  if (a.is_of("ops")) {
    if (!std::ranges::is_sorted(sizes) || (!sizes.empty() && sizes[0] < 0))
      unsupported("cuts that are negative or out of order are not supported");
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.push_back(-1);
  }
  return split_by("SplitV", {x, indices(sizes), axis}, std::ssize(sizes));
}

Object tile(A a) {
  Value x = a.tensor(0), times = to_shape(a[1]);
  while (x.rank() < times.dim(0)) x = expand_dims(x, 0);
  if (times.dim(0) != kUnknown) times = make_shape({indices(Shape(x.rank() - times.dim(0), 1)), times});
  return a.apply("Tile", {x, times});
}

Object repeat(A a) {
  const Value x = a[2].is_none() ? flatten(a.tensor(0)) : a.tensor(0);
  return repeat_elements(x, a[1].integer(), a.axis(2, 0, x.rank()));
}

Object pad_with(A a) {
  const Value x = a.tensor(0);
  std::string mode = a[2].otherwise("constant").text();
  std::ranges::transform(mode, mode.begin(), [](unsigned char c) { return std::tolower(c); });
  if (mode != "constant" && mode != "reflect" && mode != "symmetric")
    unsupported("padding in the mode {} is not supported", quote(mode));
  using enum Pad::Mode;
  return pad(x, broadcast(a.tensor(1), indices({x.rank(), 2})), scalar(x.dtype(), a.real(3, 0)),
             mode == "constant"  ? Constant
             : mode == "reflect" ? Reflect
                                 : Symmetric);
}

Object flip(A a) {
  Value x = a.tensor(0);
  for (const int axis : to_axes(a[1], x.rank())) x = reverse(x, axis);
  return x;
}

Object roll(A a) {
  const Value x = a[2].is_none() ? flatten(a.tensor(0)) : a.tensor(0);
  const Value rolled = a.apply("Roll", {x, to_shape(a[1]), to_shape(a[2].otherwise(0))});
  return reshape(rolled, shape_of(a.tensor(0)));
}

Object gather_along(A a) {
  const Value x = a.tensor(0), positions = a.tensor(1);
  const int batch_rank = a.axis(4, 0, positions.rank() + 1);
  return gather(x, positions, a.axis(3, batch_rank, x.rank()), batch_rank);
}

Object take_positions(A a) {
  const Value x = a[2].is_none() ? flatten(a.tensor(0)) : a.tensor(0),
              positions = cast(a.tensor(1), DType::I64);
  const int axis = a.axis(2, 0, x.rank());
  return gather(x, select(positions < 0, positions + size_of(x, axis), positions), axis);
}

Object one_hot(A a) {
  if (a.flag(6)) unsupported("sparse results are not supported");
  Values levels = with_common_dtype({a[2].otherwise(1.0), a[3].otherwise(0)});
  for (Value& level : levels) level = a[5].is_none() ? level : cast(level, dtype_named(a[5]));
  return a.apply("OneHot", {cast(a.tensor(0), DType::I64), a.tensor(1), levels[0], levels[1]},
                 {{"axis", attribute::integer(a.integer(4, -1))}});
}

// What x[key] is for a tensor.
Object get_item(A a) {
  const Value x = a.tensor(0);
  const List keys = a[1].is<List>() ? a[1].items() : List(1, a[1]);
  const auto is_array = [](const Object& key) {
    return key.is<List>() || key.is<Tensor>() || (key.is<Masked>() && key.tensor().rank() > 0);
  };
  if (std::ranges::any_of(keys, is_array)) unsupported("indexing by an array or a mask is not supported");
  if (constexpr size_t kBitsInMask = 32; keys.size() > kBitsInMask)
    unsupported("{} indices are too many", keys.size());

  Values starts, stops;
  Shape steps(keys.size(), 1);
  std::map<std::string, int64_t> masks;
  for (size_t i = 0; i < keys.size(); ++i) {
    // TensorFlow's op layers spell a slice as a dictionary.
    const Object& key = keys[i];
    const bool is_range = key.is<Range>() || key.is<Dict>();
    const List bounds = key.is<Range>() ? key.get_if<Range>()->bounds->items()
                        : is_range      ? List{key["start"], key["stop"], key["step"]}
                                        : List{key.is<Ellipsis>() ? Object() : key, Object(), Object()};
    const auto mark = [&](const char* mask, bool is_set) { masks[mask] |= int64_t{is_set} << i; };
    mark("ellipsis_mask", key.is<Ellipsis>());
    mark("new_axis_mask", key.is_none());
    mark("shrink_axis_mask", !is_range && !bounds[0].is_none());
    mark("begin_mask", bounds[0].is_none());
    mark("end_mask", bounds[1].is_none());
    starts.push_back(to_shape(bounds[0].otherwise(0)));
    stops.push_back(to_shape(bounds[1].otherwise(0)));
    steps[i] = bounds[2].otherwise(1).integer();
  }
  tf::Attributes attributes;
  for (const auto& [name, bits] : masks) attributes[name] = attribute::integer(bits);
  return a.apply("StridedSlice", {x, make_shape(starts), make_shape(stops), indices(steps)}, attributes);
}

Object move_blocks(A a) {
  const bool is_first = a[2].equals("NCHW") || a[2].equals("channels_first");
  return a.apply(a.name.ends_with("space") ? "DepthToSpace" : "SpaceToDepth", {a.tensor(0)},
                 {{"block_size", attribute::integer(a[1].integer())},
                  {"data_format", attribute::text(is_first ? "NCHW" : "NHWC")}});
}

Object keep_triangle(A a) {
  const Value x = tf::with_rank_at_least(a.tensor(0), 2, "the matrix");
  const Value diagonal = iota(size_of(x, -1)) - expand_dims(iota(size_of(x, -2)), 1),
              last = index(a.integer(1, 0));
  return where(a.name.ends_with("tril") ? diagonal <= last : diagonal >= last, x, 0);
}

constexpr Function kMovements[] = {
    {"tf.shape K.shape", "x|input out_type",
     [](A a) -> Object { return cast(shape_of(a.tensor(0)), dtype_named(a[1].otherwise("int32"))); }},
    {"ops.shape K.int_shape", "x", sizes_as_list},
    {"*.ndim *.rank", "x|input", [](A a) -> Object { return a.tensor(0).rank(); }},
    {"*.size", "x|input", [](A a) -> Object { return cast(size_of(a.tensor(0)), DType::I32); }},
    {"*.dtype", "x", [](A a) -> Object { return std::string(name_of(a.tensor(0).dtype())); }},
    {"*.reshape", "x|tensor shape|newshape",
     [](A a) -> Object { return reshape(a.tensor(0), to_shape(a[1])); }},
    {"K.flatten ops.ravel", "x", [](A a) -> Object { return flatten(a.tensor(0)); }},
    {"K.batch_flatten", "x",
     [](A a) -> Object {
       return tf::merge_axes(tf::with_rank_at_least(a.tensor(0), 1, "a batch"), 1, a.tensor(0).rank());
     }},
    {"*.expand_dims", "x|input axis|dim", add_axes},
    {"*.squeeze", "x|input axis|squeeze_dims", drop_axes},
    {"*.transpose K.permute_dimensions", "x|a perm|axes|pattern conjugate", permute},
    {"ops.swapaxes", "x axis1 axis2",
     [](A a) -> Object { return swap_axes(a.tensor(0), a[1].integer(), a[2].integer()); }},
    {"tf.matrix_transpose", "a", [](A a) -> Object { return swap_axes(a.tensor(0), -2, -1); }},
    {"ops.moveaxis", "x source destination", move_one_axis},
    {"*.broadcast_to", "x|input shape", [](A a) -> Object { return broadcast(a.tensor(0), to_shape(a[1])); }},
    {"tf.concat *.concatenate layers.concatenate *.stack", "values|tensors|xs|inputs|x axis", join_along},
    {"*.unstack", "x|value num axis", unstack},
    {"*.split", "x|value num_or_size_splits|indices_or_sections axis", split_along},
    {"*.tile", "x|input multiples|n|repeats", tile},
    {"tf.repeat ops.repeat K.repeat_elements", "x|input repeats|rep axis", repeat},
    {"K.repeat", "x n",
     [](A a) -> Object { return repeat_elements(expand_dims(a.tensor(0), 1), a[1].integer(), 1); }},
    {"*.pad", "x|tensor paddings|pad_width mode constant_values", pad_with},
    {"*.reverse ops.flip", "x|tensor axis|axes", flip},
    {"*.roll", "x|input shift axis", roll},
    {"tf.slice ops.slice", "input_|inputs begin|start_indices size|shape",
     [](A a) -> Object { return a.apply("Slice", {a.tensor(0), to_shape(a[1]), to_shape(a[2])}); }},
    {"tf.getitem ops.get_item", "x|tensor key|slice_spec", get_item},
    {"*.gather", "params|reference indices validate_indices axis batch_dims", gather_along},
    {"tf.gather_nd", "params indices batch_dims",
     [](A a) -> Object {
       if (a.integer(2, 0) != 0) unsupported("gather_nd is not supported with batch_dims");
       return gather_nd(a.tensor(0), a.tensor(1));
     }},
    {"ops.take", "x indices axis", take_positions},
    {"tf.one_hot K.one_hot", "indices depth|num_classes on_value off_value axis dtype sparse", one_hot},
    {"ops.one_hot", "x num_classes axis dtype sparse",
     [](A a) { return one_hot({a.context, a.name, {a[0], a[1], {}, {}, a[2], a[3], a[4]}}); }},
    {"*.depth_to_space *.space_to_depth", "x|input block_size data_format", move_blocks},
    {"ops.tril ops.triu", "x k", keep_triangle},
    {"tf.band_part", "input num_lower num_upper",
     [](A a) -> Object { return a.apply("MatrixBandPart", {a.tensor(0), a.tensor(1), a.tensor(2)}); }},
};

}  // namespace

Value repeat_elements(Value x, int64_t times, int axis) {
  if (times == 1) return x;
  const Value spread = make_shape({shape_of(x, 0, axis + 1), index(times), shape_of(x, axis + 1, x.rank())});
  return tf::merge_axes(broadcast(expand_dims(x, axis + 1), spread), axis, axis + 2);
}

std::span<const Function> movement_functions() { return kMovements; }

}  // namespace thaw::keras
