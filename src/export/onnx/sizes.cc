#include "export/onnx/sizes.h"

#include "export/onnx/emitter.h"
#include "ir/build.h"
#include "ir/composites.h"

namespace thaw::onnx {
namespace {

using ir::Kind;
using Table = std::vector<Extents>;

constexpr int64_t kMaxElements = 32;
constexpr Size kNoSize = {kUnknown};

bool has_elements(const ir::Type& type) {
  return (type.dtype == DType::I32 || type.dtype == DType::I64) && type.is_static() && type.rank() <= 1 &&
         element_count(type.shape) <= kMaxElements;
}

// An axis has the size on which all operands agree, but for those that are broadcast along it.
Sizes broadcast_dims(const ir::Node& node, const Table& table) {
  Sizes dims(node.types[0].rank(), Size{1});
  for (const ir::Value input : node.inputs) {
    auto dim = dims.end() - input.rank();
    for (const Size size : table[input.id()].dims) {
      if (size != Size{1}) *dim = *dim == Size{1} || *dim == size ? size : kNoSize;
      ++dim;
    }
  }
  return dims;
}

// May be shorter than the result's rank, and may hold kNoSize.
Sizes dims_from_inputs(const ir::Node& node, const Table& table) {
  Sizes dims = table[node.inputs[0].id()].dims;
  switch (node.kind()) {
    case Kind::Unary:
    case Kind::Binary:
    case Kind::Compare:
    case Kind::Select:
    case Kind::Cast: return broadcast_dims(node, table);
    case Kind::Transpose: return permuted(dims, node.op.get<ir::Transpose>().permutation);
    case Kind::Reshape:
    case Kind::Broadcast: return table[node.inputs[1].id()].elements;
    case Kind::Slice: return table[node.inputs[2].id()].elements;
    case Kind::Concat: dims[node.op.get<ir::Concat>().axis] = kNoSize; return dims;
    case Kind::Composite:  // Only the softmaxes and the changes of quantisation are left.
    case Kind::Scatter:
    case Kind::Cumulative: return dims;
    case Kind::Conv:
    case Kind::ConvTranspose:
    case Kind::Pool:
    case Kind::Resample: return {dims[0]};
    case Kind::Pad: {
      const auto paddings = ir::known_elements(node.inputs[1]);
      for (size_t i = 0; i < paddings.size(); ++i) {
        if (paddings[i] != 0) dims[i / 2] = kNoSize;
      }
      return dims;
    }
    case Kind::MatMul:
      dims.pop_back();
      return node.inputs[1].rank() == 2 && !node.op.get<ir::MatMul>().transpose_a ? dims : Sizes();
    case Kind::Reduce: {
      const auto& op = node.op.get<ir::Reduce>();
      for (auto axis = op.axes.rbegin(); axis != op.axes.rend() && !op.keep_dims; ++axis)
        dims.erase(dims.begin() + *axis);
      return dims;
    }
    default: return {};
  }
}

// Empty if nothing is known.
Sizes elements_from_inputs(const ir::Node& node, const Table& table) {
  const Extents& first = table[node.inputs[0].id()];
  Sizes elements;
  const auto add = [&](Size position) {
    if (position.is_known() && position.value >= 0 && position.value < first.elements.size())
      elements.push_back(first.elements[position.value]);
  };
  switch (node.kind()) {
    case Kind::ShapeOf: return first.dims;
    case Kind::Cast:
    case Kind::Reshape: return first.elements;
    case Kind::Concat:
      for (const ir::Value part : node.inputs)
        elements.insert(elements.end(), table[part.id()].elements.begin(), table[part.id()].elements.end());
      break;
    case Kind::Gather:
      for (const Size position : table[node.inputs[1].id()].elements) add(position);
      break;
    case Kind::Slice:
      for (Size position : table[node.inputs[1].id()].elements) {
        for (int64_t i = 0; i < node.types[0].shape[0];
             ++i, position.value += node.op.get<ir::Slice>().steps[0])
          add(position);
      }
      break;
    default: break;
  }
  return elements;
}

}  // namespace

Size Symbols::make(bool is_dim) {
  is_dim_.push_back(is_dim);
  return {0, static_cast<int>(is_dim_.size()) - 1};
}

Extents Symbols::fresh(ir::Value value) {
  Extents extents;
  for (const int64_t size : value.shape()) extents.dims.push_back(size == kUnknown ? make(true) : Size{size});
  if (!has_elements(value.type())) return extents;
  for (const std::optional<int64_t> element : ir::known_elements(value))
    extents.elements.push_back(element ? Size{*element} : make(false));
  return extents;
}

Extents Symbols::derive(ir::Value result, const Table& table) {
  const ir::Node& node = *result.node;
  Extents extents = fresh(result);
  if (node.inputs.empty() || result.index > 0) return extents;

  const Sizes dims = dims_from_inputs(node, table);
  for (size_t axis = 0; axis < std::min(dims.size(), extents.dims.size()); ++axis) {
    const bool may_be_free = node.kind() == Kind::Reshape && !is_dim_[dims[axis].symbol];
    if (extents.dims[axis].is_known() || dims[axis].is_known() || may_be_free) continue;
    extents.dims[axis] = dims[axis];
    is_dim_[dims[axis].symbol] = true;
  }
  if (extents.elements.empty()) return extents;
  const Sizes elements = elements_from_inputs(node, table);
  for (size_t i = 0; i < elements.size() && elements.size() == extents.elements.size(); ++i) {
    if (!extents.elements[i].is_known() && !elements[i].is_known()) extents.elements[i] = elements[i];
  }
  return extents;
}

}  // namespace thaw::onnx
