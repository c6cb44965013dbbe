#pragma once

// The interpreter's kernels. Private to src/reference. Inference has checked their operands, `shape` is that
// of the result, and the result is not empty.

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"
#include "reference/elementwise.h"

namespace thaw::reference {

// movement.cc

// Where the elements of an array lie in a tensor.
struct View {
  Shape strides;
  int64_t offset = 0;
};

// Copies an array of the given shape. The tensors have one dtype, which may be String.
void copy_strided(const Shape& shape, const Tensor& from, const View& source, Tensor& to, const View& target);
void copy_run(int64_t count, const Tensor& from, int64_t source, Tensor& to, int64_t target);

// The tensor itself if nothing else can see it, and otherwise a copy.
Tensor writable(Tensor tensor);

Tensor transpose(const Tensor& x, const std::vector<int>& permutation);
Tensor broadcast(const Tensor& x, const Shape& shape);
Tensor slice(const Tensor& x, const Tensor& starts, const Shape& steps, const Shape& shape);
Tensor update_slice(Tensor x, const Tensor& update, const Tensor& starts, const Shape& steps);
Tensor concat(std::span<const Tensor> parts, int axis, const Shape& shape);
Tensor pad(const Tensor& x, const Tensor& paddings, const Tensor& fill, ir::Pad::Mode mode,
           const Shape& shape);
Tensor gather(const Tensor& x, const Tensor& indices, const ir::Gather& op, const Shape& shape);
Tensor gather_nd(const Tensor& x, const Tensor& indices, const Shape& shape);
Tensor scatter(Tensor x, const Tensor& indices, const Tensor& updates, const ir::Scatter& op);

// pointwise.cc

Tensor unary(ir::UnaryFn fn, const Tensor& x);
Tensor binary(ir::BinaryFn fn, const Tensor& a, const Tensor& b, const Shape& shape);
Tensor compare(ir::CompareFn fn, const Tensor& a, const Tensor& b, const Shape& shape);
Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false, const Shape& shape);

// reduction.cc

Tensor reduce(const Tensor& x, const ir::Reduce& op, const Shape& shape);
Tensor arg_reduce(const Tensor& x, const ir::ArgReduce& op, const Shape& shape);
Tensor cumulative(const Tensor& x, const ir::Cumulative& op);
std::vector<Tensor> sort(const Tensor& x, bool descending, const Shape& shape);

// selection.cc: the ops whose results' sizes depend on the data.

Tensor non_zero(const Tensor& mask);
std::vector<Tensor> unique(const Tensor& x);

// heavy.cc: the kinds from MatMul to Resample.

Tensor run_heavy(const ir::Op& op, std::span<const Tensor> in, const Shape& shape);

// random.cc

Tensor random(const ir::Random& op, const Shape& shape);

// lists.cc: the list kinds, whose results may be empty.

std::vector<Tensor> run_list_op(const ir::Node& node, std::vector<Tensor> in);

}  // namespace thaw::reference
