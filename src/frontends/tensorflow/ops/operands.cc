#include "frontends/tensorflow/ops/operands.h"

#include <numeric>

#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {

using namespace ir;

Value with_rank(Value x, int rank, std::string_view what) {
  if (x.rank() != rank) fail("{} must have rank {}, but has shape {}", what, rank, to_string(x.shape()));
  return x;
}

Value with_rank_at_least(Value x, int rank, std::string_view what) {
  if (x.rank() < rank)
    fail("{} must have rank {} or more, but has shape {}", what, rank, to_string(x.shape()));
  return x;
}

void require_same_size(Value a, int a_axis, Value b, int b_axis, std::string_view what) {
  if (a.dim(a_axis) == kUnknown || b.dim(b_axis) == kUnknown) {
    const Values sizes = {size_of(a, a_axis), size_of(b, b_axis)};
    check(equal(sizes[0], sizes[1]), fmt::format("{} must be equal, but are", what), sizes);
  } else if (a.dim(a_axis) != b.dim(b_axis)) {
    fail("{} must be equal, but are {} and {}", what, a.dim(a_axis), b.dim(b_axis));
  }
}

void require_same_shape(Value a, Value b, std::string_view what) {
  bool differ = a.rank() != b.rank();
  for (int axis = 0; axis < a.rank() && !differ; ++axis) {
    differ = a.dim(axis) != b.dim(axis) && a.dim(axis) != kUnknown && b.dim(axis) != kUnknown;
  }
  if (differ)
    fail("{} must have one shape, but have {} and {}", what, to_string(a.shape()), to_string(b.shape()));
  if (a == b || (is_static(a.shape()) && is_static(b.shape()))) return;
  const Values shapes = {shape_of(a), shape_of(b)};
  check(equal(shapes[0], shapes[1]), fmt::format("{} must have one shape, but have", what), shapes);
}

void assume(const OpNode& node, Value condition, const std::string& what) {
  if (node.scope().context.can_learn_feed_shapes) needs_static("{}", what);
  const Host give_up{HostFn::RefuteGuess, [](std::span<const Type>) { return std::vector<Type>{}; },
                     [what](std::span<const Tensor>) -> std::vector<Tensor> { needs_static("{}", what); },
                     Host::Effect::Writes};
  if_else(condition, [] { return Values{}; }, [&] { return emit(give_up, {}); });
}

Value as_index(Value x) {
  if (!is_integer(x.dtype())) fail("expected an integer, but got {}", to_string(x.type()));
  return cast(x.rank() == 0 ? x : reshape(x, indices({})), DType::I64);
}

Values elements_of(Value vector) {
  with_rank(vector, 1, "a list of sizes or positions");
  if (vector.dim(0) == kUnknown) needs_static("the length of a list of sizes or positions must be known");
  Values elements;
  for (const std::optional<int64_t>& known : known_elements(vector)) {
    elements.push_back(known ? index(*known) : as_index(take(vector, 0, std::ssize(elements))));
  }
  return elements;
}

Values sizes_of(Value x) {
  Values sizes;
  for (int axis = 0; axis < x.rank(); ++axis) sizes.push_back(size_of(x, axis));
  return sizes;
}

Value count_of(Value x, int begin, int end) {
  const int64_t known = element_count(std::span(x.shape()).subspan(begin, end - begin));
  if (known != kUnknown) return index(known);
  Value count = size_of(x, begin);
  for (int axis = begin + 1; axis < end; ++axis) count = count * size_of(x, axis);
  return count;
}

Value merge_axes(Value x, int begin, int end) {
  if (end == begin + 1) return x;
  return reshape(x, make_shape({shape_of(x, 0, begin), count_of(x, begin, end), shape_of(x, end, x.rank())}));
}

Value align_left(Value x, int rank) {
  if (x.rank() >= rank) return x;
  return reshape(x, make_shape({shape_of(x), indices(Shape(rank - x.rank(), 1))}));
}

std::vector<int> axis_range(int begin, int end) {
  std::vector<int> axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

int axis_input(const OpNode& node, int position, int rank) {
  return normalize_axis(node.constant_integer(position), rank);
}

int64_t output_count(const OpNode& node, std::string_view key, int64_t least) {
  constexpr int64_t kMost = 1 << 20;  // Or a few bytes of a file could ask for billions of nodes.
  const int64_t count = node.integer(key);
  if (count < least || count > kMost) fail("{} must lie between {} and {}", key, least, kMost);
  return count;
}

Value widen(Value x) { return x.dtype() == DType::F16 || x.dtype() == DType::BF16 ? cast(x, DType::F32) : x; }

Value conjugate(Value x) {
  if (!is_complex(x.dtype())) return x;
  const DType part = x.dtype() == DType::C64 ? DType::F32 : DType::F64;
  return bitcast(bitcast(x, part) * cast(indices({1, -1}), part), x.dtype());
}

Layout::Layout(const OpNode& node) {
  const std::string format = node.text("data_format", "NHWC");
  channels_first_ = format == "NCHW" || format == "NCDHW" || format == "CHANNELS_FIRST";
  if (format == "NCHW_VECT_C") unsupported("the data format NCHW_VECT_C is not supported");
  if (!channels_first_ && format != "NHWC" && format != "NDHWC" && format != "CHANNELS_LAST") {
    fail("{} is not a data format", quote(format));
  }
}

}  // namespace thaw::tf
