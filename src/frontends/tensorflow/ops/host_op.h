#pragma once

// Turns a function of the host layer into an op. The sizes of its results are declared in terms of other
// values, so that they become known as soon as those do.

#include "frontends/tensorflow/ops/operands.h"
#include "host_ops/operands.h"

namespace thaw::tf {

using host_ops::Tensors;
using Arguments = std::span<const Tensor>;
using Effect = ir::Host::Effect;
using HostId = ir::Host::Id;
using ir::HostFn;

struct Size {
  Size(int64_t fixed) : fixed(fixed) {}  // kUnknown if it depends on the data.
  Size(Value source, int axis) : source(source), axis(normalize_axis(axis, source.rank())) {}
  explicit Size(Value count);  // The value of an integer scalar.

  int64_t fixed = kUnknown;
  Value source;
  int axis = 0;
};

struct Result {
  DType dtype;
  std::vector<Size> sizes;
};

// The first `leading` axes of x, or all but the last -`leading`, followed by `rest`.
Result leading_axes(DType dtype, Value x, int leading, const std::vector<Size>& rest = {});

// The shape of x, followed by `rest`.
Result shaped_like(DType dtype, Value x, const std::vector<Size>& rest = {});

// The indices, values and dense shape of a sparse tensor with any number of entries.
std::vector<Result> sparse_results(DType dtype, const Size& rank);

// `run` outlives the node, so it must capture by value.
Values host_values(HostId id, const Values& operands, const std::vector<Result>& results,
                   std::function<Tensors(Arguments)> run, Effect effect = Effect::None);
Value host_value(HostId id, const Values& operands, const Result& result,
                 std::function<Tensor(Arguments)> run, Effect effect = Effect::None);

// The op that those emit. `operands` gains the values that only give sizes.
ir::Host host_op(HostId id, Values& operands, const std::vector<Result>& results,
                 std::function<Tensors(Arguments)> run, Effect effect = Effect::None);

// All of them, broadcast to one shape.
Values broadcast_together(Values values);

// The position of a string attribute's value among the given words, of which the first is its default.
int choice(const OpNode& node, std::string_view key, std::initializer_list<std::string_view> words);

}  // namespace thaw::tf
