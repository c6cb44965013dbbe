// Reductions, sorting and products.

#include <algorithm>
#include <functional>

#include "frontends/keras/functions/function.h"

namespace thaw::keras {
namespace {

using namespace ir;
using A = const Arguments&;

Value reduced(A a, ReduceFn fn, Value x) { return reduce(fn, x, to_axes(a[1], x.rank()), a.flag(2)); }

Value countable(Value x) { return x.dtype() == DType::Bool ? cast(x, DType::I32) : x; }

Value variance_of(A a) {
  const Value x = a.real_tensor(0), centred = x - reduce(ReduceFn::Mean, x, to_axes(a[1], x.rank()), true);
  return reduced(a, ReduceFn::Mean, centred * centred);
}

Object log_sum_exp(A a) {
  const Value x = a.real_tensor(0), largest = reduce(ReduceFn::Max, x, to_axes(a[1], x.rank()), true);
  const Value shift = where(a.apply("IsFinite", {largest}), largest, 0);
  const Value logarithm = log(reduced(a, ReduceFn::Sum, exp(x - shift)));
  return logarithm + reshape(shift, shape_of(logarithm));
}

// With no axis, TensorFlow takes the first, the backend the last, and Keras 3 the flattened tensor.
Object position_of_extreme(A a) {
  const Value x = a.is_of("ops") && a[1].is_none() ? flatten(a.tensor(0)) : a.tensor(0);
  const int axis = a.axis(1, a.is_of("K") ? -1 : 0, x.rank());
  const Value position = apply(ArgReduce{.largest = a.name.ends_with("max"), .axis = axis}, {x});
  if (!a.is_of("ops")) return cast(position, dtype_named(a[2].otherwise("int64")));
  if (a.flag(2) && a[1].is_none())
    return cast(reshape(position, indices(Shape(a.tensor(0).rank(), 1))), DType::I32);
  return cast(a.flag(2) ? expand_dims(position, axis) : position, DType::I32);
}

Object accumulate_along(A a) {
  const Value x = countable(a.is_of("ops") && a[1].is_none() ? flatten(a.tensor(0)) : a.tensor(0));
  const ReduceFn fn = a.name.ends_with("sum") ? ReduceFn::Sum : ReduceFn::Prod;
  return apply(Cumulative{fn, a.axis(1, 0, x.rank()), a.flag(2), a.flag(3)}, {x});
}

Value vector_norm(Value x, const Object& order, const std::vector<int>& axes, bool keep_dims) {
  const bool is_euclidean = order.is_none() || order.equals("euclidean");
  if (axes.size() > 1 && !is_euclidean)
    unsupported("of a matrix's norms, only the Euclidean one is supported");
  if (is_euclidean || order.real() == 2) return sqrt(reduce(ReduceFn::Sum, x * x, axes, keep_dims));
  if (order.real() == 1) return reduce(ReduceFn::Sum, abs(x), axes, keep_dims);
  unsupported("a norm of order {} is not supported", order.describe());
}

Object norm(A a) { return vector_norm(a.real_tensor(0), a[1], to_axes(a[2], a.tensor(0).rank()), a.flag(3)); }

Object normalize(A a) {
  const Value x = a.real_tensor(0);
  return x / maximum(vector_norm(x, a[2], {a.axis(1, -1, x.rank())}, true), a.real(3, 1e-7));
}

Object l2_normalize(A a) {
  const Value x = a.real_tensor(0);
  return x * rsqrt(maximum(reduce(ReduceFn::Sum, x * x, to_axes(a[1], x.rank()), true), a.real(2, 1e-12)));
}

Object top_k(A a) {
  const Values best = emit(Sort{.descending = true}, {a.tensor(0), index(a.integer(1, 1))});
  return Object::of({best[0], cast(best[1], DType::I32)});
}

Object sort_along(A a) {
  const int axis = a.axis(1, -1, a.tensor(0).rank());
  const Value x = move_axis(a.tensor(0), axis, -1);
  const Values sorted = emit(Sort{.descending = a[2].equals("DESCENDING")}, {x, size_of(x, -1)});
  return move_axis(a.name.ends_with("argsort") ? cast(sorted[1], DType::I32) : sorted[0], -1, axis);
}

Object matrix_product(A a) {
  const Values pair = with_common_dtype({a[0], a[1]});
  const Value x = pair[0], y = pair[1];
  Value product = matmul(x.rank() == 1 ? expand_dims(x, 0) : x, y.rank() == 1 ? expand_dims(y, 1) : y,
                         {.transpose_a = a.flag(2) || a.flag(4), .transpose_b = a.flag(3) || a.flag(5)});
  if (x.rank() == 1) product = squeeze(product, -2);
  return y.rank() == 1 ? squeeze(product, -1) : product;
}

// The axes of x from `first` on, as [those not listed, those listed] or the reverse.
struct Matrices {
  Matrices(Value x, int first, const std::vector<int>& summed, bool sums_last) {
    std::vector<int> kept = tf::axis_range(first, x.rank());
    std::erase_if(kept, [&](int axis) { return std::ranges::count(summed, axis) > 0; });
    for (const int axis : kept) kept_sizes.push_back(size_of(x, axis));
    std::vector<int> order = tf::axis_range(0, first);
    for (const auto* part : {sums_last ? &kept : &summed, sums_last ? &summed : &kept})
      order.insert(order.end(), part->begin(), part->end());
    const int middle = first + static_cast<int>(sums_last ? kept.size() : summed.size());
    value = tf::merge_axes(tf::merge_axes(transpose(x, order), middle, x.rank()), first, middle);
  }

  Value value;
  Values kept_sizes;
};

Value contract(Value x, Value y, int batch_rank, const std::vector<int>& x_axes,
               const std::vector<int>& y_axes) {
  const Matrices left(x, batch_rank, x_axes, true), right(y, batch_rank, y_axes, false);
  const Value shape =
      make_shape({shape_of(x, 0, batch_rank), make_shape(left.kept_sizes), make_shape(right.kept_sizes)});
  return reshape(matmul(left.value, right.value), shape);
}

Object dot(A a) {
  const Values pair = with_common_dtype({a[0], a[1]});
  const int x_rank = pair[0].rank(), y_rank = pair[1].rank();
  if (x_rank == 0 || y_rank == 0) return pair[0] * pair[1];
  return contract(pair[0], pair[1], 0, {x_rank - 1}, {std::max(y_rank - 2, 0)});
}

Object tensor_dot(A a) {
  const Values pair = with_common_dtype({a[0], a[1]});
  const int x_rank = pair[0].rank(), y_rank = pair[1].rank();
  if (const List* axes = a[2].get_if<List>(); axes && axes->size() == 2)
    return contract(pair[0], pair[1], 0, to_axes((*axes)[0], x_rank), to_axes((*axes)[1], y_rank));
  const int count = a.axis(2, 2, std::min(x_rank, y_rank) + 1);
  return contract(pair[0], pair[1], 0, tf::axis_range(x_rank - count, x_rank), tf::axis_range(0, count));
}

Object dot_of_batches(A a) {
  const Value x = a.tensor(0), y = a.tensor(1);
  if (a.context.writer.is_multi_backend && !a.context.writer.at_least(2, 3) &&
      std::max(x.rank(), y.rank()) > 3)
    unsupported(
        "before Keras 2.3, batch_dot of more than three axes meant something else, which is not supported");
  const Shape axes = a[2].otherwise(List{-1, std::max(y.rank() - 2, 1)}).integers();
  if (axes.empty()) fail("batch_dot needs an axis");
  return batch_dot(x, y, normalize_axis(axes.front(), x.rank()), normalize_axis(axes.back(), y.rank()));
}

Object einsum(A a) {
  List operands(a.values.begin() + 1, a.values.end());
  std::erase_if(operands, std::mem_fn(&Object::is_none));
  std::string equation = a[0].text();
  std::erase(equation, ' ');
  return a.apply("Einsum", with_common_dtype(operands), {{"equation", attribute::text(equation)}});
}

constexpr std::string_view kReduces = "x|input_tensor axis|reduction_indices keepdims|keep_dims";

constexpr Function kReductions[] = {
    {"*.sum *.reduce_sum", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Sum, countable(a.tensor(0))); }},
    {"*.prod *.reduce_prod", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Prod, countable(a.tensor(0))); }},
    {"*.max *.amax *.reduce_max", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Max, a.tensor(0)); }},
    {"*.min *.amin *.reduce_min", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Min, a.tensor(0)); }},
    {"*.mean ops.average", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Mean, a.real_tensor(0)); }},
    {"tf.reduce_mean", kReduces, [](A a) -> Object { return reduced(a, ReduceFn::Mean, a.tensor(0)); }},
    {"*.any *.reduce_any", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Max, cast(a.tensor(0), DType::Bool)); }},
    {"*.all *.reduce_all", kReduces,
     [](A a) -> Object { return reduced(a, ReduceFn::Min, cast(a.tensor(0), DType::Bool)); }},
    {"*.var *.reduce_variance", kReduces, [](A a) -> Object { return variance_of(a); }},
    {"*.std *.reduce_std", kReduces, [](A a) -> Object { return sqrt(variance_of(a)); }},
    {"*.logsumexp *.reduce_logsumexp", kReduces, log_sum_exp},
    {"*.argmax *.argmin", "x|input axis|dimension output_type|keepdims", position_of_extreme},
    {"*.cumsum *.cumprod", "x axis exclusive reverse", accumulate_along},
    {"*.norm", "x|tensor ord axis keepdims|keep_dims", norm},
    {"ops.normalize", "x axis order epsilon", normalize},
    {"*.l2_normalize", "x axis|dim epsilon", l2_normalize},
    {"*.top_k", "x|input k sorted is_stable", top_k},
    {"*.sort *.argsort", "x|values axis direction", sort_along},
    {"*.matmul", "a|x1 b|x2 transpose_a transpose_b adjoint_a adjoint_b", matrix_product},
    {"*.dot", "x|x1 y|x2", dot},
    {"*.tensordot", "a|x1 b|x2 axes", tensor_dot},
    {"K.batch_dot", "x y axes", dot_of_batches},
    {"*.einsum", "equation|subscripts a b", einsum},
};

}  // namespace

Value batch_dot(Value a, Value b, int a_axis, int b_axis) {
  if (a_axis == 0 || b_axis == 0) fail("a product of batches cannot sum over the batch");
  const Value product = contract(a, b, 1, {a_axis}, {b_axis});
  return product.rank() == 1 ? expand_dims(product, 1) : product;
}

std::span<const Function> reduction_functions() { return kReductions; }

}  // namespace thaw::keras
