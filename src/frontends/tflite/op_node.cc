#include "frontends/tflite/op_node.h"

#include <cmath>

#include "base/convert.h"
#include "base/text.h"
#include "frontends/tensorflow/import/registry.h"
#include "frontends/tflite/files/options.h"
#include "frontends/tflite/importer.h"

namespace thaw::tflite {
namespace {

Grid grid_of(const TensorInfo& tensor) {
  if (!tensor.is_quantized())
    unsupported("{} is not quantised, but the op's other tensors are", quote(tensor.name));
  const auto& [scales, zero_points, axis] = tensor.quantization;
  if (scales.size() > 1)
    unsupported("{} has a scale for each channel, as only weights may", quote(tensor.name));
  return {*tensor.dtype, scales[0], static_cast<int32_t>(zero_points[0])};
}

Values lower_flex(const OpNode& node) {
  return node.tensorflow(node.op().substr(kFlexPrefix.size()), node.inputs());
}

}  // namespace

int32_t Grid::nearest(float real) const {
  const auto [low, high] = ir::range_of(dtype);
  const double steps = std::round(real / scale);
  return static_cast<int32_t>(std::fmin(std::fmax(steps + zero, low), high));
}

OpNode::OpNode(Importer& importer, int subgraph, const Operator& op, Values inputs)
    : importer_(importer),
      subgraph_(subgraph),
      tensors_(importer.file().subgraphs[subgraph].tensors),
      op_(op),
      inputs_(std::move(inputs)) {}

int OpNode::tensor_of(int input) const {
  if (!has(input)) fail("the op lacks its input {}", input);
  return op_.inputs[input];
}

Value OpNode::operator[](int input) const {
  tensor_of(input);
  return inputs_[input];
}

Value OpNode::as_scalar(int input) const { return ir::reshape((*this)[input], ir::indices({})); }

Values OpNode::inputs() const {
  for (int i = 0; i < std::ssize(inputs_); ++i) tensor_of(i);
  return inputs_;
}

std::vector<int64_t> OpNode::constant_integers(int input) const {
  const Value x = (*this)[input];
  if (!is_integer(x.dtype())) fail("input {} must hold integers, not {}", input, name_of(x.dtype()));
  if (!x.constant()) needs_static("input {} must be known before the run", input);
  return to_integers(*x.constant());
}

int64_t OpNode::known_size(Value x, int axis) const {
  if (x.dim(axis) == kUnknown) needs_static("{} must know the size of axis {} before the run", op(), axis);
  return x.dim(axis);
}

const TensorInfo& OpNode::info(int input) const { return tensors_[tensor_of(input)]; }

const TensorInfo& OpNode::result_info(int result) const {
  if (result >= result_count()) fail("the op lacks its output {}", result);
  return tensors_[op_.outputs[result]];
}

DType OpNode::result_dtype() const {
  if (!result_info().dtype) fail("the op's output is not a tensor");
  return *result_info().dtype;
}

Grid OpNode::grid(int input) const { return grid_of(info(input)); }
Grid OpNode::result_grid() const { return grid_of(result_info()); }

Grid OpNode::intermediate_grid(int position) const {
  if (position >= std::ssize(op_.intermediates)) fail("the op lacks its intermediate {}", position);
  return grid_of(tensors_[op_.intermediates[position]]);
}

void OpNode::write_state(int input, Value value) const {
  if (!info(input).is_state) fail("input {} must be a variable", input);
  importer_.write_state(subgraph_, tensor_of(input), ir::reshape(value, ir::indices(info(input).shape)));
}

const tf::Attribute& OpNode::option(std::string_view key) const {
  static const tf::Attribute absent;
  const auto found = op_.options.find(key);
  return found == op_.options.end() ? absent : found->second;
}

int64_t OpNode::integer(std::string_view key) const {
  return option(key).integers.empty() ? 0 : option(key).integers[0];
}
float OpNode::real(std::string_view key) const {
  return option(key).floats.empty() ? 0 : option(key).floats[0];
}
bool OpNode::flag(std::string_view key) const {
  return !option(key).booleans.empty() && option(key).booleans[0];
}

int OpNode::subgraph(int position) const {
  if (position >= std::ssize(op_.subgraphs)) fail("the op's options name no subgraph");
  return op_.subgraphs[position];
}

Values OpNode::tensorflow(std::string op, const Values& inputs, tf::Attributes attributes) const {
  attributes.insert(op_.options.begin(), op_.options.end());
  // The name tells one random op's stream from another's.
  const std::string name = fmt::format("{}/{}", subgraph_, op_.outputs.empty() ? "" : result_info().name);
  return importer_.tensorflow().lower({name, std::move(op), {}, std::move(attributes)}, inputs);
}

Values as_stored(const OpNode& node) { return find_op(node.op())->plain(node); }

const OpEntry* find_op(std::string_view op) {
  static const auto entries = [] {
    std::map<std::string, const OpEntry*, std::less<>> all;
    for (const OpTable table :
         {activation_ops(), arithmetic_ops(), control_flow_ops(), detection_ops(), image_ops(), layer_ops(),
          movement_ops(), normalization_ops(), recurrent_ops(), reduction_ops()}) {
      for (const OpEntry& entry : table) {
        for (const std::string& name : split(entry.ops, ' ')) all[name] = &entry;
      }
    }
    return all;
  }();
  static constexpr OpEntry kFlex = {kFlexPrefix, lower_flex, as_stored};
  if (op.starts_with(kFlexPrefix)) return tf::find_op(op.substr(kFlexPrefix.size())) ? &kFlex : nullptr;
  const auto found = entries.find(op);
  return found == entries.end() ? nullptr : found->second;
}

}  // namespace thaw::tflite
