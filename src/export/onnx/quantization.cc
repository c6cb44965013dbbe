// QuantizeLinear and DequantizeLinear, which work in any order of the axes.

#include "base/error.h"
#include "export/onnx/translator.h"

namespace thaw::onnx {
namespace {

Port change_quantization(Translator& translator, const ir::Node& node, const Order& order) {
  const Tensor *scale = node.inputs[1].constant(), *zero = node.inputs[2].constant();
  if (!scale || !zero) unsupported("its scale is not known before the run");
  constexpr int kWideOpset = 21;
  if (size_of(zero->dtype()) == 2) translator.require_opset(kWideOpset);

  // Scales for each channel have the operand's rank, and one long axis.
  Attributes attributes;
  const bool is_by_channel = scale->size() > 1;
  if (is_by_channel) {
    attributes.push_back(
        {"axis", inverse(order)[std::ranges::max_element(scale->shape()) - scale->shape().begin()]});
  }
  Emitter& emit = translator.emit;
  const auto flat = [&](const Tensor& values) {
    return emit.constant(is_by_channel ? values.reshaped({values.size()}) : values.reshaped({}));
  };
  const Ports inputs = {translator.get(node.inputs[0], order), flat(*scale), flat(*zero)};
  return emit.add(is_composite(node, ir::CompositeFn::Quantize) ? "QuantizeLinear" : "DequantizeLinear",
                  inputs, attributes, {{.dtype = node.types[0].dtype}})[0];
}

}  // namespace

bool translate_quantization(Translator& translator, const ir::Node& node) {
  if (!is_composite(node, ir::CompositeFn::Quantize) && !is_composite(node, ir::CompositeFn::Dequantize))
    return false;
  const Order order = translator.order_of(node.inputs[0]);
  translator.set(node.result(), change_quantization(translator, node, order), order);
  return true;
}

Port dequantized_weights(Translator& translator, Value value, const Order& order) {
  const ir::Node& node = *value.node;
  if (std::ssize(order) != value.rank()) return {};
  if (const auto* transpose = node.op.get_if<ir::Transpose>())
    return dequantized_weights(translator, node.inputs[0], permuted(transpose->permutation, order));
  const bool is_stored = is_composite(node, ir::CompositeFn::Dequantize) && node.inputs[0].constant();
  return is_stored ? change_quantization(translator, node, order) : Port();
}

}  // namespace thaw::onnx
