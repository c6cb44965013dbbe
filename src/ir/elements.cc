// Follows the elements of small integer tensors, so that a shape can be known in part.

#include "base/convert.h"
#include "base/error.h"
#include "base/limits.h"
#include "ir/build.h"
#include "ir/infer.h"

namespace thaw::ir {
namespace {

using Element = std::optional<int64_t>;

// Shapes and paddings, and the conditions that choose among them.
bool is_tracked(const Type& type) {
  return (type.dtype == DType::I64 || type.dtype == DType::I32 || type.dtype == DType::Bool) &&
         type.is_static() && element_count(type.shape) <= 2 * kMaxRank;
}

// The elements of x at `offset` plus the coordinates of `shape` times `strides`.
Elements view(Value x, const Shape& shape, const Shape& strides, int64_t offset = 0) {
  const Elements source = known_elements(x);
  Elements elements(element_count(shape));
  for (int64_t i = 0; i < elements.size(); ++i) {
    int64_t position = offset;
    for (int64_t axis = std::ssize(shape) - 1, rest = i; axis >= 0; rest /= shape[axis--]) {
      position += rest % shape[axis] * strides[axis];
    }
    elements[i] = source[position];
  }
  return elements;
}

Elements broadcast_view(Value x, const Shape& shape) {
  Shape strides = strides_of(x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) strides[axis] *= x.shape()[axis] != 1;
  strides.insert(strides.begin(), shape.size() - x.rank(), 0);
  return view(x, shape, strides);
}

Element combine(BinaryFn fn, Element left, Element right, DType dtype) {
  if (dtype == DType::Bool && fn == BinaryFn::And && (left == 0 || right == 0)) return 0;
  if (dtype == DType::Bool && fn == BinaryFn::Or && (left == 1 || right == 1)) return 1;
  if (!left || !right) return {};
  const int64_t a = *left, b = *right;
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  // Sizes are not negative, and for such numbers all kinds of division agree.
  const bool divides = a >= 0 && b > 0;
  switch (fn) {
    case BinaryFn::Add: return x + y;
    case BinaryFn::Sub: return x - y;
    case BinaryFn::Mul: return x * y;
    case BinaryFn::Div:
    case BinaryFn::FloorDiv: return divides ? Element(a / b) : Element();
    case BinaryFn::Mod:
    case BinaryFn::FloorMod: return divides ? Element(a % b) : Element();
    case BinaryFn::Min: return std::min(a, b);
    case BinaryFn::Max: return std::max(a, b);
    case BinaryFn::And: return a & b;
    case BinaryFn::Or: return a | b;
    default: return {};
  }
}

Element combine(CompareFn fn, Element a, Element b) {
  if (!a || !b) return {};
  const bool answers[] = {*a == *b, *a != *b, (*a < *b), *a <= *b, (*a > *b), *a >= *b};
  return answers[static_cast<int>(fn)];
}

Elements pointwise_elements(const Node& node) {
  const Type& type = node.types[0];
  std::vector<Elements> in;
  for (Value input : node.inputs) in.push_back(broadcast_view(input, type.shape));
  Elements elements = in[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    Element& element = elements[i];
    if (const auto* op = node.op.get_if<Binary>()) element = combine(op->fn, element, in[1][i], type.dtype);
    if (const auto* op = node.op.get_if<Compare>()) element = combine(op->fn, element, in[1][i]);
    if (node.kind() == Kind::Select && element) element = in[*element ? 1 : 2][i];
    if (element && type.dtype == DType::I32) element = static_cast<int32_t>(*element);
    if (element && type.dtype == DType::Bool) element = *element != 0;
  }
  return elements;
}

Elements slice_elements(const Node& node) {
  const Shape& shape = node.types[0].shape;
  const Elements starts = known_elements(node.inputs[1]);
  Shape strides = strides_of(node.inputs[0].shape());
  int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!starts[axis]) return {};
    offset += *starts[axis] * strides[axis];
    strides[axis] *= shape[axis] > 1 ? node.op.get<Slice>().steps[axis] : 0;
  }
  return view(node.inputs[0], shape, strides, offset);
}

Elements concat_elements(const Node& node) {
  const int64_t rows = element_count(std::span(node.types[0].shape).first(node.op.get<Concat>().axis));
  Elements elements;
  for (int64_t row = 0; row < rows; ++row) {
    for (Value input : node.inputs) {
      const Elements part = known_elements(input);
      const int64_t width = std::ssize(part) / rows;
      elements.insert(elements.end(), part.begin() + row * width, part.begin() + (row + 1) * width);
    }
  }
  return elements;
}

Elements gather_elements(Value x, Value positions) {
  if (x.rank() != 1) return {};
  const Elements source = known_elements(x);
  Elements elements = known_elements(positions);
  for (Element& element : elements) {
    element = element && *element >= 0 && *element < source.size() ? source[*element] : Element();
  }
  return elements;
}

Elements all_elements(const Node& node) {
  const Shape& shape = node.types[0].shape;
  const Value x = node.inputs[0];
  if (node.kind() == Kind::ListLength) return {x.type().length == kUnknown ? Element() : x.type().length};
  if (node.kind() == Kind::ShapeOf) {
    Elements sizes;
    for (int64_t size : x.shape()) sizes.push_back(size == kUnknown ? Element() : size);
    return sizes;
  }
  const auto is_informed = [](Value input) { return input.constant() || !input.node->partly_known.empty(); };
  if (!std::ranges::all_of(node.inputs, is_tracked, &Value::type) ||
      std::ranges::none_of(node.inputs, is_informed)) {
    return {};
  }
  switch (node.kind()) {
    case Kind::Cast:
    case Kind::Binary:
    case Kind::Compare:
    case Kind::Select: return pointwise_elements(node);
    case Kind::Reshape: return known_elements(x);
    case Kind::Broadcast: return broadcast_view(x, shape);
    case Kind::Transpose: {
      const Shape source = strides_of(x.shape());
      Shape strides;
      for (int axis : node.op.get<Transpose>().permutation) strides.push_back(source[axis]);
      return view(x, shape, strides);
    }
    case Kind::Slice: return slice_elements(node);
    case Kind::Concat: return concat_elements(node);
    case Kind::Gather: return gather_elements(x, node.inputs[1]);
    default: return {};
  }
}

}  // namespace

Elements infer_elements(const Node& node) {
  if (node.types.size() != 1 || node.inputs.empty() || !is_tracked(node.types[0]) ||
      element_count(node.types[0].shape) == 0) {
    return {};
  }
  Elements elements = all_elements(node);
  if (std::ranges::none_of(elements, &Element::has_value)) return {};
  return elements;
}

Elements known_elements(Value x) {
  if (const Tensor* tensor = x.constant()) {
    const std::vector<int64_t> values = to_integers(*tensor);
    return {values.begin(), values.end()};
  }
  if (!x.type().is_static())
    needs_static("the shape of {} must be known before the run", to_string(x.type()));
  if (!x.node->partly_known.empty()) return x.node->partly_known;
  const int64_t count = element_count(x.shape());
  if (count > max_tensor_bytes() / static_cast<int64_t>(sizeof(Element)))
    fail("{} is too large", to_string(x.type()));
  return Elements(count);
}

}  // namespace thaw::ir
