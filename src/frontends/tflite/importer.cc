#include "frontends/tflite/importer.h"

#include <numeric>
#include <set>

#include "base/convert.h"
#include "base/text.h"
#include "frontends/common/declared.h"
#include "frontends/tflite/files/options.h"
#include "frontends/tflite/integers.h"
#include "reference/interpreter.h"

namespace thaw::tflite {
namespace {

bool has_quantized_tensor(const Operator& op, const Subgraph& graph) {
  const auto is_quantized = [&](int tensor) {
    return tensor != kOmitted && graph.tensors[tensor].is_quantized();
  };
  return std::ranges::any_of(op.inputs, is_quantized) || std::ranges::any_of(op.outputs, is_quantized);
}

// Zero, as a real number.
Tensor initial_state(const TensorInfo& state) {
  const auto fill = [&](const Values&) -> Values {
    const double zero = state.is_quantized() ? static_cast<double>(state.quantization.zero_points[0]) : 0;
    return {ir::broadcast(ir::scalar(*state.dtype, zero), ir::indices(state.shape))};
  };
  return reference::run(*ir::trace({}, {}, fill), {})[0];
}

// Shapes and positions may be of any width of integer. Any other difference is the file's fault.
Value as_declared(Value value, const TensorInfo& tensor) {
  if (!tensor.dtype || value.dtype() == *tensor.dtype) return value;
  if (!is_integer(value.dtype()) || !is_integer(*tensor.dtype))
    fail("the op gives {}, but its output is declared as {}", name_of(value.dtype()), name_of(*tensor.dtype));
  return ir::cast(value, *tensor.dtype);
}

}  // namespace

std::string refusal_of(const Operator& op, const Subgraph& graph) {
  constexpr std::string_view kCut = "fetch an earlier tensor with -o, or feed a later one with -i";
  if (op.op == "edgetpu-custom-op" || op.op == "ethos-u")
    return "is compiled for an accelerator\nuse the model that it was compiled from";
  const OpEntry* entry = find_op(op.op);
  if (!entry) return fmt::format("is not supported\n{}", kCut);
  if (!entry->quantized && has_quantized_tensor(op, graph))
    return fmt::format("is not supported in quantised form\n{}", kCut);
  for (const std::vector<int>* tensors : {&op.inputs, &op.outputs}) {
    for (const int tensor : *tensors) {
      if (tensor != kOmitted && !graph.tensors[tensor].refusal.empty())
        return fmt::format("has a tensor with {}, which is not supported\n{}", graph.tensors[tensor].refusal,
                           kCut);
    }
  }
  return "";
}

std::string name_of(const Operator& op, const Subgraph& graph) {
  return op.outputs.empty() ? fmt::format("op {}", &op - graph.operators.data())
                            : graph.tensors[op.outputs[0]].name;
}

Importer::Importer(const ModelFile& file) : file_(file) {}

void Importer::initialize() {
  std::set<int> initializers;
  for (const Subgraph& graph : file_.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (op.op == "CALL_ONCE") initializers.insert(op.subgraphs.begin(), op.subgraphs.end());
    }
  }
  for (const int subgraph : initializers)
    reference::run(*ir::trace({}, reference::folding(), [&](const Values&) { return call(subgraph, {}); }),
                   {});
  const auto assigns = [&](const SignatureDef& signature) {
    return file_.subgraphs[signature.subgraph].has_effects;
  };
  has_fixed_variables_ = !file_.subgraphs[0].has_effects && std::ranges::none_of(file_.signatures, assigns);
}

Values Importer::lower(int subgraph, Values values, std::span<const size_t> ops,
                       std::span<const int> results) {
  const Subgraph& graph = file_.subgraphs[subgraph];
  const Values given = values;
  const auto values_of = [&](std::span<const int> tensors) {
    Values found;
    for (const int tensor : tensors)
      found.push_back(tensor == kOmitted ? Value()
                      : values[tensor]   ? values[tensor]
                                         : unwritten_tensor(subgraph, tensor));
    return found;
  };
  for (const size_t index : ops) {
    const Operator& op = graph.operators[index];
    const std::string name = name_of(op, graph), kind = printable(op.op);
    const Values inputs = frontend::lower_at(name, kind, {}, [&] { return values_of(op.inputs); });
    const Values outputs =
        frontend::lower_at(name, kind, inputs, [&] { return lower_op(subgraph, op, inputs); });
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (!given[op.outputs[i]]) values[op.outputs[i]] = outputs[i];
    }
  }
  return values_of(results);
}

Values Importer::call(int subgraph, const Values& arguments) {
  const Subgraph& graph = file_.subgraphs[subgraph];
  if (arguments.size() != graph.inputs.size())
    fail("subgraph {} takes {} inputs, but is given {}", subgraph, graph.inputs.size(), arguments.size());
  Values values(graph.tensors.size());
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.inputs[i]] = arguments[i];
  std::vector<size_t> ops(graph.operators.size());
  std::iota(ops.begin(), ops.end(), 0);
  return lower(subgraph, std::move(values), ops, graph.outputs);
}

Value Importer::unwritten_tensor(int subgraph, int tensor) {
  const TensorInfo& info = file_.subgraphs[subgraph].tensors[tensor];
  if (info.value.defined()) return ir::constant(info.value);
  if (info.is_state)
    return is_for_export_ ? ir::constant(initial_state(info))
                          : ir::apply(ir::ReadVar{state_of(subgraph, tensor)}, {});
  // A constant with no elements has no buffer to show that it is one.
  if (info.dtype && is_static(info.shape) && element_count(info.shape) == 0)
    return ir::constant(Tensor(*info.dtype, info.shape));
  if (!info.refusal.empty()) unsupported("{} has {}, which is not supported", quote(info.name), info.refusal);
  fail("{} is read, but has no value", quote(info.name));
}

Values Importer::lower_op(int subgraph, const Operator& op, Values inputs) {
  const Subgraph& graph = file_.subgraphs[subgraph];
  if (const std::string refusal = refusal_of(op, graph); !refusal.empty()) unsupported("this op {}", refusal);
  const OpEntry& entry = *find_op(op.op);
  for (size_t i = 0; i < inputs.size(); ++i) {
    // What a caller passes in or feeds is not otherwise held to the file's types.
    if (inputs[i]) inputs[i] = as_declared(inputs[i], graph.tensors[op.inputs[i]]);
  }
  const bool is_quantized = has_quantized_tensor(op, graph);
  Values results =
      is_quantized && is_for_export_ && !entry.quantized.is(as_stored)
          ? lower_in_real_numbers(subgraph, op, std::move(inputs))
          : (is_quantized ? entry.quantized : entry.plain)(OpNode(*this, subgraph, op, std::move(inputs)));
  if (results.size() < op.outputs.size())
    fail("the op has {} results, but {} outputs", results.size(), op.outputs.size());
  for (size_t i = 0; i < op.outputs.size(); ++i)
    results[i] = as_declared(results[i], graph.tensors[op.outputs[i]]);
  return results;
}

Values Importer::lower_in_real_numbers(int subgraph, const Operator& op, Values inputs) {
  const std::vector<TensorInfo>& tensors = file_.subgraphs[subgraph].tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const TensorInfo& tensor = tensors[op.inputs[i]];
    if (tensor.quantization.scales.empty()) continue;
    // An int64 bias, or a recurrent cell's 16 bits, would ask too much of other engines.
    const bool is_plain = tensor.is_state || inputs[i].dtype() == DType::I64;
    inputs[i] = with_quantization(is_plain ? ir::real_values : ir::dequantize, inputs[i], tensor);
  }
  Values results = find_op(op.op)->plain(OpNode(*this, subgraph, op, std::move(inputs)));
  for (size_t i = 0; i < std::min(results.size(), op.outputs.size()); ++i) {
    const TensorInfo& tensor = tensors[op.outputs[i]];
    if (tensor.is_quantized()) results[i] = with_quantization(ir::quantize, results[i], tensor);
  }
  return results;
}

Value Importer::handle_of(const std::string& name) {
  const auto [entry, is_new] = resource_numbers_.emplace(name, std::ssize(resources_));
  if (is_new) resources_.push_back({name});
  return ir::index(entry->second);
}

Importer::Resource& Importer::resource_of(Value handle) {
  const Tensor* number = handle.constant();
  if (!number) unsupported("which variable or table is meant depends on the data");
  if (handle.type() != ir::Type{DType::I64} ||
      static_cast<size_t>(number->item<int64_t>()) >= resources_.size())
    fail("the first input is not a handle");
  return resources_[number->item<int64_t>()];
}

std::shared_ptr<ir::Variable> Importer::state_of(int subgraph, int tensor) {
  std::shared_ptr<ir::Variable>& variable = states_[{subgraph, tensor}];
  if (variable) return variable;
  const TensorInfo& info = file_.subgraphs[subgraph].tensors[tensor];
  const Tensor initial = initial_state(info);
  variable = std::make_shared<ir::Variable>(info.name, ir::type_of(initial));
  variable->write(initial);
  return variable;
}

void Importer::write_state(int subgraph, int tensor, Value value) {
  if (!is_for_export_) ir::emit(ir::WriteVar{state_of(subgraph, tensor)}, {value});
}

}  // namespace thaw::tflite
