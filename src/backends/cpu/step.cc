#include "backends/cpu/step.h"

#include <chrono>

#include "base/stop.h"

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

void Frame::spend(int64_t work) {
  if ((work_until_poll -= work) > 0) return;
  work_until_poll = kWorkPerPoll;
  poll_stop();
}

void Step::execute(Frame& frame) const {
  frame.spend(work);
  for (int i : allocates)
    frame.hold(outputs[i].buffer, Tensor(outputs[i].type->dtype, outputs[i].type->shape));
  if (frame.times) {
    const auto start = std::chrono::steady_clock::now();
    run(frame);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    StepTime& time = (*frame.times)[this];
    ++time.runs;
    time.seconds += taken.count();
  } else {
    run(frame);
  }
  for (int buffer : releases) frame.tensors[buffer] = {};
}

}  // namespace thaw::cpu
