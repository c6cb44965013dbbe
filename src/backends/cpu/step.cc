#include "backends/cpu/step.h"

namespace thaw::cpu {

Tensor Frame::take(const Operand& operand) {
  if (!operand.held || !operand.whole) {
    Tensor copy(operand.type->dtype, operand.type->shape);
    std::copy_n(bytes(operand), copy.byte_size(), copy.bytes());
    return copy;
  }
  Tensor tensor = operand.last_use ? std::exchange(tensors[operand.buffer], {}) : tensors[operand.buffer];
  if (operand.type->is_static() && tensor.shape() != operand.type->shape)
    return tensor.reshaped(operand.type->shape);
  return tensor;
}

void Frame::hold(int buffer, Tensor tensor) {
  addresses[buffer] = tensor.bytes();
  tensors[buffer] = std::move(tensor);
}

void Step::execute(Frame& frame) const {
  for (int i : allocates)
    frame.hold(outputs[i].buffer, Tensor(outputs[i].type->dtype, outputs[i].type->shape));
  run(frame);
  for (int buffer : releases) frame.tensors[buffer] = {};
}

}  // namespace thaw::cpu
