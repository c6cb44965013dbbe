#include "backends/cpu/step.h"

#include <chrono>

#include "base/stop.h"
#include "ir/text.h"

namespace thaw::cpu {

Tensor CallState::take(const Operand& operand) {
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

void CallState::hold(int buffer, Tensor tensor) {
  addresses[buffer] = tensor.bytes();
  tensors[buffer] = std::move(tensor);
}

void CallState::spend(int64_t work) {
  if ((work_until_poll -= work) > 0) return;
  work_until_poll = kWorkPerPoll;
  poll_stop();
}

void fail_at(const ir::Node& node, const Error& error) {
  if (!node.origin) throw Error(error);
  std::vector<ir::Type> operands;
  for (const ir::Value input : node.inputs) operands.push_back(input.type());
  throw error.at_node(node.origin->name, node.origin->op, ir::to_string(operands));
}

void Step::execute(CallState& call) const {
  call.spend(work);
  for (int i : allocates)
    call.hold(outputs[i].buffer, Tensor(outputs[i].type->dtype, outputs[i].type->shape));
  if (call.times) {
    const auto start = std::chrono::steady_clock::now();
    run(call);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    StepTime& time = (*call.times)[this];
    ++time.runs;
    time.seconds += taken.count();
  } else {
    run(call);
  }
  for (int buffer : releases) call.tensors[buffer] = {};
}

}  // namespace thaw::cpu
