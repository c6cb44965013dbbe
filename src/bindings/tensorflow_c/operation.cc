// What a program may ask about one node.

#include "bindings/tensorflow_c/graph.h"
#include "bindings/tensorflow_c/tensor.h"

using namespace thaw::tensorflow_c;

namespace {

template <class T>
T element_or_zero(const std::vector<T>& list, int position) {
  return position >= 0 && position < list.size() ? list[position] : T{};
}

template <class T>
int copy_out(const std::vector<T>& list, T* target, int capacity) {
  const int length = static_cast<int>(list.size());
  std::copy_n(list.begin(), std::min(length, capacity), target);
  return length;
}

}  // namespace

const char* TF_OperationName(TF_Operation* operation) { return operation->name.c_str(); }
const char* TF_OperationOpType(TF_Operation* operation) { return operation->node->op.c_str(); }
const char* TF_OperationDevice(TF_Operation* operation) { return operation->device.c_str(); }

int TF_OperationNumInputs(TF_Operation* operation) { return static_cast<int>(operation->inputs.size()); }
TF_Output TF_OperationInput(TF_Input input) { return element_or_zero(input.oper->inputs, input.index); }

void TF_OperationAllInputs(TF_Operation* operation, TF_Output* inputs, int capacity) {
  copy_out(operation->inputs, inputs, capacity);
}

TF_DataType TF_OperationInputType(TF_Input input) {
  const TF_Output source = TF_OperationInput(input);
  if (!source.oper) return {};
  const thaw::tf::TfType given = source.oper->output_types[source.index];
  if (!given.is_reference()) return data_type_of(given);
  // Most ops read the variable. Those that take the reference itself take it first.
  const std::optional<OpSignature> signature = signature_of(input.oper->node->op);
  const bool takes_reference =
      signature && !signature->inputs.empty() &&
      signature->inputs[std::min<size_t>(input.index, signature->inputs.size() - 1)].is_reference;
  return data_type_of(takes_reference ? given : base_type(given));
}

int TF_OperationNumControlInputs(TF_Operation* operation) {
  return TF_OperationGetControlInputs(operation, nullptr, 0);
}

int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int capacity) {
  return copy_out(operation->control_inputs, inputs, capacity);
}

int TF_OperationNumOutputs(TF_Operation* operation) {
  return static_cast<int>(operation->output_types.size());
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return data_type_of(element_or_zero(output.oper->output_types, output.index));
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return TF_OperationOutputConsumers(output, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity) {
  return copy_out(element_or_zero(output.oper->consumers, output.index), consumers, capacity);
}

int TF_OperationNumControlOutputs(TF_Operation* operation) {
  return TF_OperationGetControlOutputs(operation, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* operation, TF_Operation** outputs, int capacity) {
  return copy_out(operation->control_outputs, outputs, capacity);
}
