// Lists as TensorFlow's TensorList ops.

#include "frontends/tensorflow/from_core/translator.h"

namespace thaw::tf::from_core {

Wires translate_list(Translator& to, const ir::Node& node, const Wires& in) {
  using ir::Kind;
  const ir::Type& result = node.types[0];
  const Attributes items{{"element_dtype", type_attribute(result.dtype)}};
  const auto narrow = [&](const Wire& x) { return to.cast(x, DType::I32); };
  const auto spelled_shape = [&](const PartialShape& shape) {
    return shape ? narrow(to.integers(*shape)) : to.scalar(DType::I32, -1);
  };
  // The operand that some ops may have, or else what the type tells.
  const auto item_shape = [&](size_t operand, int first_axis) {
    if (operand < in.size()) return narrow(in[operand]);
    return spelled_shape(Shape(result.shape.begin() + first_axis, result.shape.end()));
  };
  switch (node.kind()) {
    case Kind::ListNew:
      return {to.add({"TensorListReserve", "shape_type", "handle"},
                     {spelled_shape(node.op.get<ir::ListNew>().item_shape), narrow(in[0])}, items)};
    case Kind::ListFrom:
      return {to.add({"TensorListFromTensor", "element_dtype shape_type", "output_handle"},
                     {in[0], spelled_shape(result.shape)})};
    case Kind::ListLength:
      return {to.cast({to.add({"TensorListLength", "", "length"}, in).tensor, DType::I32}, DType::I64)};
    case Kind::ListResize: return {to.add({"TensorListResize", "", "output_handle"}, {in[0], narrow(in[1])})};
    case Kind::ListGet:
      return {to.add({"TensorListGetItem", "", "item"}, {in[0], narrow(in[1]), item_shape(2, 0)}, items)};
    case Kind::ListSet:
      return {to.add({"TensorListSetItem", "- - element_dtype", "output_handle"},
                     {in[0], narrow(in[1]), in[2]},
                     {{"resize_if_index_out_of_bounds", flag_attribute(node.op.get<ir::ListSet>().grow)}})};
    case Kind::ListStack:
      return {to.add({"TensorListStack", "", "tensor"}, {in[0], item_shape(1, 1)}, items)};
    default: return {};
  }
}

}  // namespace thaw::tf::from_core
