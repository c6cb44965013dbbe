#include "ir/ops.h"

#include "base/error.h"

namespace thaw::ir {

// The types are erased first, so that all ops share one instantiation of shared_ptr.
template <class T>
std::shared_ptr<const void> Op::share(T attributes) {
  const void* copy = new T(std::move(attributes));
  return {copy, +[](const void* target) { delete static_cast<const T*>(target); }};
}

#define THAW_INSTANTIATE(T, family) template std::shared_ptr<const void> Op::share(T);
THAW_EACH_OP(THAW_INSTANTIATE)

bool Op::operator==(const Op& other) const {
  if (kind_ != other.kind_) return false;
  const auto equals = [&]<class T>(const T& own) {
    if constexpr (!is_primitive(T::kKind) || family_of(T::kKind) == Family::Source) {
      return attributes_ == other.attributes_;
    } else if constexpr (std::is_empty_v<T>) {
      return true;
    } else {
      return own == other.get<T>();
    }
  };
#define THAW_COMPARE(T, family) \
  case Kind::T: return equals(get<T>());
  switch (kind_) { THAW_EACH_OP(THAW_COMPARE) }
  return false;
}

std::string_view name_of(Kind kind) {
#define THAW_NAME(T, family) #T,
  static constexpr std::string_view kNames[] = {THAW_EACH_OP(THAW_NAME)};
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(UnaryFn fn) {
  static constexpr std::string_view kNames[] = {
      "neg", "abs",   "sign", "not",   "popcount", "floor", "ceil",    "round",    "sqrt",  "rsqrt",
      "exp", "expm1", "log",  "log1p", "erf",      "erfc",  "sigmoid", "softplus", "sin",   "cos",
      "tan", "asin",  "acos", "atan",  "sinh",     "cosh",  "tanh",    "asinh",    "acosh", "atanh"};
  static_assert(std::size(kNames) == static_cast<size_t>(UnaryFn::Atanh) + 1);
  return kNames[static_cast<int>(fn)];
}

std::string_view name_of(BinaryFn fn) {
  static constexpr std::string_view kNames[] = {
      "add", "sub", "mul",   "div", "floor_div", "mod", "floor_mod",  "pow",
      "min", "max", "atan2", "and", "or",        "xor", "shift_left", "shift_right"};
  static_assert(std::size(kNames) == static_cast<size_t>(BinaryFn::ShiftRight) + 1);
  return kNames[static_cast<int>(fn)];
}

std::string_view name_of(CompareFn fn) {
  static constexpr std::string_view kNames[] = {"equal",      "not_equal", "less",
                                                "less_equal", "greater",   "greater_equal"};
  return kNames[static_cast<int>(fn)];
}

std::string_view name_of(ReduceFn fn) {
  static constexpr std::string_view kNames[] = {"sum", "prod", "min", "max", "mean"};
  return kNames[static_cast<int>(fn)];
}

std::string_view name_of(CompositeFn fn) {
  static constexpr std::string_view kNames[] = {"quantize",       "dequantize",        "integer_product",
                                                "requantize",     "integer_layer",     "quantized_layer",
                                                "quantized_sum",  "quantized_product", "quantized_pool",
                                                "look_up",        "softmax",           "log_softmax",
                                                "space_to_batch", "batch_to_space",    "lstm",
                                                "lstm_gradient",  "dropout",           "adam",
                                                "stop_gradient"};
  static_assert(std::size(kNames) == static_cast<size_t>(CompositeFn::StopGradient) + 1);
  return kNames[static_cast<int>(fn)];
}

std::string_view name_of(HostFn fn) {
  // clang-format off
  static constexpr std::string_view kNames[] = {
      "other",
      "cholesky", "invert", "solve", "solve_triangular", "determinant", "log_determinant",
      "non_max_suppression", "padded_suppression", "suppress_by_class",
      "crop_and_resize", "resize_area", "resize_bicubic", "scale_and_translate",
      "fourier", "inverse_fourier", "real_fourier", "inverse_real_fourier",
      "row_ids", "row_splits", "ragged_range", "gather_rows", "ragged_indices", "ragged_sources",
      "sparse_order", "group_indices", "reshape_sparse", "fill_empty_rows", "combine_sets", "greedy_ctc",
      "to_decimal", "parse_numbers", "table_size", "print", "refute_guess", "echo"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<size_t>(HostFn::Echo) + 1);
  return kNames[static_cast<int>(fn)];
}

Window::Extent Window::extent(int axis, int64_t input, int64_t kernel) const {
  const int64_t stride = strides[axis];
  if (stride < 1 || dilations[axis] < 1) fail("a window's strides and dilations must be positive");
  if (kernel < 1) fail("a window's size must be positive, but is {}", kernel);
  // Far beyond any tensor, and low enough that the sums below cannot overflow.
  constexpr int64_t kLimit = int64_t{1} << 60;
  if (kernel > kLimit / dilations[axis] || input > kLimit || stride > kLimit) fail("a window is too large");

  const int64_t span = (kernel - 1) * dilations[axis] + 1;
  if (same) {
    const int64_t output = ceil_div(input, stride);
    return {output, std::max<int64_t>((output - 1) * stride + span - input, 0) / 2};
  }
  const int64_t before = pad_before[axis], after = pad_after[axis];
  if (std::min(before, after) < 0 || std::max(before, after) > kLimit) {
    fail("a window cannot be padded by {} and {}", before, after);
  }
  const int64_t output = (input + before + after - span + stride) / stride;
  if (output < 0) fail("a window of size {} does not fit an input of size {}", span, input + before + after);
  return {output, before};
}

}  // namespace thaw::ir
