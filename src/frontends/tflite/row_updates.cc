#include "frontends/tflite/row_updates.h"

#include <set>

#include "base/limits.h"

namespace thaw::tflite {
namespace {

class RowUpdateFinder {
 public:
  explicit RowUpdateFinder(const Subgraph& graph) : graph_(graph), producers_(graph.tensors.size()) {
    for (const Operator& op : graph.operators) {
      for (const int tensor : op.outputs) producers_[tensor] = &op;
    }
  }

  // The operands of an update, if the op joins list[:i], one row, and list[i + 1:].
  std::vector<int> operands_for(const Operator& join) const {
    if (!is_plain(&join, "CONCATENATION", 3) || option(join, "axis") != 0) return {};
    const Operator *before = made_by(join.inputs[0], "SLICE", 3),
                   *after = made_by(join.inputs[2], "SLICE", 3);
    if (!before || !after || before->inputs[0] != after->inputs[0]) return {};
    const TensorInfo& row = graph_.tensors[join.inputs[1]];
    if (row.shape.empty() || row.shape[0] != 1 || row.is_quantized()) return {};
    if (!is_all(before->inputs[1], 0) || !is_all(after->inputs[2], -1)) return {};
    const int position = first_before(before->inputs[2], -1);
    const Operator* next = made_by(first_before(after->inputs[1], 0), "ADD", 2);
    if (!next || next->inputs[0] != position || !is_all(next->inputs[1], 1)) return {};
    return {before->inputs[0], join.inputs[1], position};
  }

 private:
  static int64_t option(const Operator& op, std::string_view key) {
    const auto found = op.options.find(key);
    return found == op.options.end() ? 0 : found->second.integers.at(0);
  }

  static bool is_plain(const Operator* op, std::string_view name, size_t input_count) {
    return op && op->op == name && op->inputs.size() == input_count &&
           std::ranges::count(op->inputs, kOmitted) == 0 && option(*op, "activation") == 0;
  }

  const Operator* made_by(int tensor, std::string_view name, size_t input_count) const {
    return tensor != kOmitted && is_plain(producers_[tensor], name, input_count) ? producers_[tensor]
                                                                                 : nullptr;
  }

  bool is_all(int tensor, int32_t number) const {
    const Tensor& value = graph_.tensors[tensor].value;
    return value.defined() && value.dtype() == DType::I32 && value.size() <= kMaxRank &&
           std::ranges::count(value.values<int32_t>(), number) == value.size();
  }

  // Of a vector that is made as [x, rest, rest, ...], the tensor x. Otherwise kOmitted.
  int first_before(int vector, int32_t rest) const {
    const Operator* join = made_by(vector, "CONCATENATION", 2);
    if (!join || !is_all(join->inputs[1], rest)) return kOmitted;
    const Operator* reshape = made_by(join->inputs[0], "RESHAPE", 2);
    if (!reshape) reshape = made_by(join->inputs[0], "EXPAND_DIMS", 2);
    return reshape ? reshape->inputs[0] : kOmitted;
  }

  const Subgraph& graph_;
  std::vector<const Operator*> producers_;  // By tensor.
};

}  // namespace

ModelFile with_row_updates(ModelFile model) {
  std::set<int> bodies;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (op.op == "WHILE") bodies.insert(op.subgraphs.begin(), op.subgraphs.end());
    }
  }
  for (const int body : bodies) {
    const RowUpdateFinder finder(model.subgraphs[body]);
    for (Operator& op : model.subgraphs[body].operators) {
      if (std::vector<int> operands = finder.operands_for(op); !operands.empty())
        op = {std::string(kUpdateRow), std::move(operands), op.outputs};
    }
  }
  return model;
}

}  // namespace thaw::tflite
