#pragma once

// What the lowerings of tensor ops share: checks on operands, and arithmetic on shapes. A check of sizes that
// are known fails at once; otherwise it waits for the run.

#include "frontends/tensorflow/import/lowering.h"

namespace thaw::tf {

// `what` names the operand in the message: "the filter".
Value with_rank(Value x, int rank, std::string_view what);
Value with_rank_at_least(Value x, int rank, std::string_view what);
void require_same_size(Value a, int a_axis, Value b, int b_axis, std::string_view what);
void require_same_shape(Value a, Value b, std::string_view what);

// For a choice that must be made now but depends on sizes: goes on as if the condition held, unless the
// feeds' shapes may still settle it. A run in which it is false throws NeedsStatic, with `what` as the
// message.
void assume(const OpNode& node, Value condition, const std::string& what);

// An integer of one element, as an int64 scalar.
Value as_index(Value x);

// The elements of an integer vector, as int64 scalars. Those that are known are constants.
Values elements_of(Value vector);

// The sizes of x, as int64 scalars.
Values sizes_of(Value x);

// The product of the sizes of the axes [begin, end).
Value count_of(Value x, int begin, int end);

// x with the axes [begin, end) made into one.
Value merge_axes(Value x, int begin, int end);

// x with axes of size 1 appended up to the given rank, so that it broadcasts from the left.
Value align_left(Value x, int rank);

// The axes [begin, end).
std::vector<int> axis_range(int begin, int end);

// An axis that a constant input gives, counted from the front.
int axis_input(const OpNode& node, int position, int rank);

// An attribute that gives the number of outputs.
int64_t output_count(const OpNode& node, std::string_view key, int64_t least);

// float16 and bfloat16 become float32, so that a chain of ops rounds once. Others stay as they are.
Value widen(Value x);

// The conjugate of a complex x, and otherwise x.
Value conjugate(Value x);

// Most image ops have a `data_format`, while the core is channels-last. A pass cancels the transposes.
class Layout {
 public:
  explicit Layout(const OpNode& node);

  bool channels_first() const { return channels_first_; }
  int channel_axis(int rank) const { return channels_first_ ? 1 : rank - 1; }

  Value to_core(Value x) const { return channels_first_ ? ir::move_axis(x, 1, -1) : x; }
  Value from_core(Value x) const { return channels_first_ ? ir::move_axis(x, -1, 1) : x; }

  // Reorders a list that has an entry for each axis.
  template <class T>
  std::vector<T> to_core(std::vector<T> list) const {
    if (channels_first_ && list.size() > 2) std::rotate(list.begin() + 1, list.begin() + 2, list.end());
    return list;
  }

 private:
  bool channels_first_;
};

}  // namespace thaw::tf
