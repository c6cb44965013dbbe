// Layers that make one tensor of several.
//
// In Keras 2, a step counts if it counts in every input. Keras 3 at first lost the masks. From 3.4 it counts
// if it does in any, and a product, a maximum or a minimum leaves out the inputs in which it does not.

#include <algorithm>
#include <numeric>

#include "frontends/keras/layers/call.h"

namespace thaw::keras {
namespace {

using namespace ir;
using C = const Call&;

bool unites_masks(C call) { return call.writer().at_least(3, 4); }

Values merged_tensors(C call) { return with_common_dtype(Object::of(call.inputs()).items()); }

// One for each input. Any may be null.
Values masks_of(C call) {
  const Object& given = call.argument(0, "inputs");
  Values masks;
  for (const Object& input : given.is<List>() ? given.items() : List(1, given))
    masks.push_back(call.writer().is_early_keras_3() ? Value() : input.mask());
  masks.resize(call.inputs().size());
  return masks;
}

Value merged_mask(C call) {
  Value merged;
  for (const Value mask : masks_of(call)) {
    if (!mask && unites_masks(call)) return {};
    if (mask) merged = !merged ? mask : unites_masks(call) ? merged | mask : merged & mask;
  }
  return merged;
}

// Missing axes are added after the batch's.
Values of_one_rank(Values tensors) {
  const int rank = std::ranges::max(tensors, {}, &Value::rank).rank();
  for (Value& x : tensors) {
    while (x.rank() > 0 && x.rank() < rank) x = expand_dims(x, 1);
  }
  return tensors;
}

Value fold(BinaryFn fn, const Values& terms) {
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0],
                         [&](Value a, Value b) { return binary(fn, a, b); });
}

Object merge_by(C call, BinaryFn fn) {
  return {fold(fn, of_one_rank(merged_tensors(call))), merged_mask(call)};
}

Object average(C call) {
  const Values terms = of_one_rank(merged_tensors(call));
  return {cast(fold(BinaryFn::Add, terms), call.dtype()) / static_cast<double>(terms.size()),
          merged_mask(call)};
}

Object multiply(C call) {
  if (!unites_masks(call)) return merge_by(call, BinaryFn::Mul);
  Values factors = of_one_rank(merged_tensors(call));
  const Values masks = masks_of(call);
  for (size_t i = 0; i < masks.size(); ++i) {
    if (masks[i]) factors[i] = where(expand_dims(masks[i], -1), factors[i], 1);
  }
  const Value product = fold(BinaryFn::Mul, factors), mask = merged_mask(call);
  return {mask ? where(expand_dims(mask, -1), product, 0) : product, mask};
}

Object extreme(C call, BinaryFn fn) {
  if (!unites_masks(call)) return merge_by(call, fn);
  const Values terms = of_one_rank(merged_tensors(call)), masks = masks_of(call);
  Value result = terms[0], mask = masks.at(0);
  for (size_t i = 1; i < terms.size(); ++i) {
    const Value term = masks.at(i) ? select(expand_dims(masks[i], -1), terms[i], result) : terms[i];
    result = binary(fn, mask ? select(expand_dims(mask, -1), result, term) : result, term);
    mask = mask && masks[i] ? mask | masks[i] : Value();
  }
  return {result, mask};
}

Object concatenate(C call) {
  const Values parts = merged_tensors(call);
  const int axis = normalize_axis(call.config().integer("axis", -1), parts[0].rank());
  Values masks = masks_of(call);
  if (std::ranges::count(masks, Value()) == std::ssize(masks)) return concat(parts, axis);
  const ReduceFn fn = unites_masks(call) ? ReduceFn::Max : ReduceFn::Min;
  for (size_t i = 0; i < masks.size(); ++i) {
    const Value x = parts.at(i),
                mask = masks[i] ? masks[i] : broadcast(scalar(DType::Bool, 1), shape_of(x, 0, -1));
    masks[i] = mask.rank() < x.rank() ? expand_dims(mask, -1) : reduce(fn, mask, {-1}, true);
  }
  return {concat(parts, axis), reduce(fn, concat(masks, axis), {-1})};
}

Object dot(C call) {
  Values pair = merged_tensors(call);
  const Shape axes = call.config()["axes"].integers();
  if (pair.size() != 2 || axes.empty()) fail("it takes two tensors, and an axis of each");
  const int a_axis = normalize_axis(axes.front(), pair[0].rank()),
            b_axis = normalize_axis(axes.back(), pair[1].rank());
  if (call.config().flag("normalize")) {
    pair[0] = call_function(call.context, "tf.l2_normalize", {pair[0], a_axis}).tensor();
    pair[1] = call_function(call.context, "tf.l2_normalize", {pair[1], b_axis}).tensor();
  }
  return call_function(call.context, "K.batch_dot", {pair[0], pair[1], List{a_axis, b_axis}});
}

constexpr LayerType kMerges[] = {
    {"Add", [](C call) { return merge_by(call, BinaryFn::Add); }},
    {"Subtract", [](C call) { return merge_by(call, BinaryFn::Sub); }},
    {"Average", average},
    {"Multiply", multiply},
    {"Maximum", [](C call) { return extreme(call, BinaryFn::Max); }},
    {"Minimum", [](C call) { return extreme(call, BinaryFn::Min); }},
    {"Concatenate", concatenate},
    {"Dot", dot},
};

}  // namespace

std::span<const LayerType> merging_layers() { return kMerges; }

}  // namespace thaw::keras
