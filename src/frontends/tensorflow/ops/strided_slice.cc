#include "frontends/tensorflow/ops/strided_slice.h"

#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

Value from_front(Value position, Value size) {
  if (const Tensor* known = position.constant())
    return known->item<int64_t>() < 0 ? position + size : position;
  return select(position < 0, position + size, position);
}

}  // namespace

StridedSlice::StridedSlice(const OpNode& node, Value x) : x_(x) {
  const Values begin = elements_of(node[1]);
  const Values end = elements_of(node[2]);
  const Shape strides = node.constant_integers(3);
  const int count = static_cast<int>(strides.size());
  if (begin.size() != count || end.size() != count) fail("begin, end and strides must have one length");
  const auto is_set = [&](std::string_view mask, int i) {
    return i < 32 && (node.integer(mask, 0) >> i & 1) != 0;
  };

  int ellipses = 0;
  int unnamed_axes = x.rank();
  for (int i = 0; i < count; ++i) {
    if (is_set("ellipsis_mask", i)) {
      ++ellipses;
    } else if (!is_set("new_axis_mask", i)) {
      --unnamed_axes;
    }
  }
  if (ellipses > 1) fail("a slice may have only one ellipsis");
  if (unnamed_axes < 0) fail("the slice has more indices than the shape {} has axes", to_string(x.shape()));

  for (int i = 0; i < count; ++i) {
    if (is_set("ellipsis_mask", i)) {
      for (int n = 0; n < unnamed_axes; ++n) add_range({}, {}, 1);
    } else if (is_set("new_axis_mask", i)) {
      result_sizes_.push_back(index(1));
    } else if (strides[i] == 0) {
      fail("a stride must not be 0");
    } else if (is_set("shrink_axis_mask", i)) {
      if (strides[i] < 0) fail("a single index must have a positive stride");
      add_position(begin[i]);
    } else {
      add_range(is_set("begin_mask", i) ? Value{} : begin[i], is_set("end_mask", i) ? Value{} : end[i],
                strides[i]);
    }
  }
  while (next_axis() < x.rank()) add_range({}, {}, 1);
}

// As in Python: a missing bound is open, and one that is out of range is clamped.
void StridedSlice::add_range(Value begin, Value end, int64_t step) {
  const Value size = size_of(x_, next_axis());
  const Value low = index(step > 0 ? 0 : -1);
  const Value high = step > 0 ? size : size - 1;
  const auto clamped = [&](Value bound) { return minimum(maximum(from_front(bound, size), low), high); };
  const Value start = begin ? clamped(begin) : step > 0 ? low : high;
  const Value stop = end ? clamped(end) : step > 0 ? high : low;
  Value count = size;
  if (begin || end || (step != 1 && step != -1)) {
    count = maximum(step == 1 ? stop - start : -floor_div(start - stop, index(step)), 0);
  }
  starts_.push_back(start);
  sizes_.push_back(count);
  steps_.push_back(step);
  result_sizes_.push_back(count);
}

void StridedSlice::add_position(Value position) {
  starts_.push_back(from_front(position, size_of(x_, next_axis())));
  sizes_.push_back(index(1));
  steps_.push_back(1);
}

Value StridedSlice::read() const {
  const Value part = slice(x_, make_shape(starts_), make_shape(sizes_), steps_);
  return result_sizes_ == sizes_ ? part : reshape(part, make_shape(result_sizes_));
}

Value StridedSlice::write(Value value) const {
  const Value part = reshape(broadcast(value, make_shape(result_sizes_)), make_shape(sizes_));
  return apply(UpdateSlice{steps_}, {x_, part, make_shape(starts_)});
}

}  // namespace thaw::tf
