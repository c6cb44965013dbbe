// Reductions, scans and sorts.

#include <cmath>
#include <numeric>

#include "base/complex.h"
#include "base/convert.h"
#include "reference/kernels.h"

namespace thaw::reference {
namespace {

using ir::ReduceFn;

// Totals are kept in the widest type of their family: long float sums stay accurate, and integer ones wrap
// around when they are narrowed again.
DType widest(DType dtype) {
  if (is_complex(dtype)) return DType::C128;
  return is_float(dtype) ? DType::F64 : is_unsigned_integer(dtype) ? DType::U64 : DType::I64;
}

template <class Visitor>
void with_real_type(DType wide, Visitor visit) {
  if (wide == DType::F64) return visit(double{});
  wide == DType::U64 ? visit(uint64_t{}) : visit(int64_t{});
}

// A tensor as [outer, size, inner].
struct Split {
  Split(const Shape& shape, int first, int last)
      : outer(element_count(std::span(shape).first(first))),
        size(element_count(std::span(shape).subspan(first, last + 1 - first))),
        inner(element_count(std::span(shape).subspan(last + 1))) {}
  int64_t outer, size, inner;
};

// A scalar of the widest type.
Tensor identity(ReduceFn fn, DType dtype) {
  if (fn != ReduceFn::Min && fn != ReduceFn::Max)
    return convert(Tensor::scalar<int32_t>(fn == ReduceFn::Prod), widest(dtype));
  const bool is_max = fn == ReduceFn::Max;
  if (is_float(dtype)) return Tensor::scalar<double>(is_max ? -INFINITY : INFINITY);
  const uint64_t highest =
      dtype == DType::Bool ? 1 : ~uint64_t{0} >> (64 - 8 * size_of(dtype) + is_signed_integer(dtype));
  const uint64_t lowest = is_signed_integer(dtype) ? ~highest : 0;
  return convert(Tensor::scalar(is_max ? lowest : highest), widest(dtype));
}

ir::BinaryFn step_of(ReduceFn fn) {
  using enum ir::BinaryFn;
  return fn == ReduceFn::Prod ? Mul : fn == ReduceFn::Min ? Min : fn == ReduceFn::Max ? Max : Add;
}

// Turns each [size, inner] block into its running totals. Each row depends on the one before, which one
// forward run over the overlapping rows respects.
void accumulate(ReduceFn fn, Tensor& x, const Split& split) {
  const auto row = static_cast<int64_t>(split.inner * size_of(x.dtype()));
  for (int64_t block = 0; block < split.outer; ++block) {
    std::byte* first = x.bytes() + block * split.size * row;
    run_binary(step_of(fn),
               {x.dtype(), (split.size - 1) * split.inner, first, 1, first + row, 1, first + row});
  }
}

}  // namespace

Tensor reduce(const Tensor& x, const ir::Reduce& op, const Shape& shape) {
  if (op.axes.empty()) return x;
  const DType wide = widest(x.dtype());
  Tensor totals = broadcast(identity(op.fn, x.dtype()), shape);
  if (x.size() > 0) {
    // The axes to reduce are brought together, at the place of the last one.
    std::vector<int> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    const int last = op.axes.back(), first = last + 1 - static_cast<int>(op.axes.size());
    std::stable_partition(order.begin(), order.begin() + last,
                          [&](int axis) { return !std::ranges::binary_search(op.axes, axis); });
    Tensor running = writable(convert(first == op.axes[0] ? x : transpose(x, order), wide));
    const Split split(running.shape(), first, last);
    accumulate(op.fn, running, split);
    copy_strided({split.outer, split.inner}, running,
                 {{split.size * split.inner, 1}, (split.size - 1) * split.inner}, totals, {{split.inner, 1}});
  }
  if (op.fn == ReduceFn::Mean && (x.size() > 0 || !is_integer(wide))) {
    totals =
        binary(ir::BinaryFn::Div, totals, convert(Tensor::scalar(x.size() / totals.size()), wide), shape);
  }
  return convert(totals, x.dtype());
}

Tensor arg_reduce(const Tensor& x, const ir::ArgReduce& op, const Shape& shape) {
  const Tensor wide = convert(x, widest(x.dtype()));
  const Split split(x.shape(), op.axis, op.axis);
  Tensor result = Tensor::zeros(DType::I64, shape);
  with_real_type(wide.dtype(), [&]<class T>(T) {
    // As in TensorFlow, NaN never wins, and nor does an infinity at the losing end.
    const T worst = op.largest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
    std::vector<T> best(split.inner);
    const T* in = wide.data<T>();
    for (int64_t block = 0; block < split.outer; ++block) {
      int64_t* winners = result.data<int64_t>() + block * split.inner;
      std::ranges::fill(best, worst);
      for (int64_t row = 0; row < split.size; ++row, in += split.inner) {
        for (int64_t i = 0; i < split.inner; ++i) {
          if (!(op.largest ? in[i] > best[i] : in[i] < best[i])) continue;
          best[i] = in[i];
          winners[i] = row;
        }
      }
    }
  });
  return result;
}

Tensor cumulative(const Tensor& x, const ir::Cumulative& op) {
  const Split split(x.shape(), op.axis, op.axis);
  const int64_t block = split.size * split.inner;
  const View forwards{{block, split.inner, 1}};
  const View ordered = op.reverse ? View{{block, -split.inner, 1}, block - split.inner} : forwards;

  // In the order of accumulation; an exclusive one starts a row late.
  Tensor running = broadcast(identity(op.fn, x.dtype()), x.shape());
  copy_strided({split.outer, split.size - op.exclusive, split.inner}, convert(x, running.dtype()), ordered,
               running, {forwards.strides, op.exclusive ? split.inner : 0});
  accumulate(op.fn, running, split);

  Tensor result(x.dtype(), x.shape());
  copy_strided({split.outer, split.size, split.inner}, convert(running, x.dtype()), forwards, result,
               ordered);
  return result;
}

std::vector<Tensor> sort(const Tensor& x, bool descending, const Shape& shape) {
  const Tensor wide = convert(x, widest(x.dtype()));
  const int64_t size = x.dim(-1), count = shape.back();
  Tensor positions(DType::I64, shape);
  Shape order(size);
  for (int64_t row = 0; row < x.size() / size; ++row) {
    std::iota(order.begin(), order.end(), 0);
    with_real_type(wide.dtype(), [&]<class T>(T) {
      const T* keys = wide.data<T>() + row * size;
      // NaN counts as the largest number, because sorting needs a total order.
      const auto is_less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
      std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](int64_t a, int64_t b) {
        if (is_less(keys[a], keys[b])) return !descending;
        return is_less(keys[b], keys[a]) ? descending : a < b;
      });
    });
    std::copy_n(order.begin(), count, positions.data<int64_t>() + row * count);
  }
  return {gather(x, positions, {x.rank() - 1, x.rank() - 1}, shape), positions};
}

}  // namespace thaw::reference
