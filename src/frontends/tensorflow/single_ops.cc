#include "frontends/tensorflow/single_ops.h"

#include "base/text.h"
#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/import/registry.h"
#include "frontends/tensorflow/write/graph_def.h"

namespace thaw::tf {

Attribute attribute::integer(int64_t value) { return {.integers = {value}}; }
Attribute attribute::integers(std::vector<int64_t> values) { return {.integers = std::move(values)}; }
Attribute attribute::real(double value) { return {.floats = {static_cast<float>(value)}}; }
Attribute attribute::flag(bool value) { return {.booleans = {value}}; }
Attribute attribute::text(std::string value) { return {.strings = {std::move(value)}}; }
Attribute attribute::type(DType value) { return {.types = {stored_type(value)}}; }

struct SingleOps::State {
  ModelFile file;
  Library library{file};
};

SingleOps::SingleOps() : state_(std::make_unique<State>()) {}
SingleOps::~SingleOps() = default;

ir::Values SingleOps::lower(const NodeDef& node, const ir::Values& inputs) {
  const OpEntry* entry = find_op(node.op);
  if (!entry) unsupported("TensorFlow's op {} is not supported", printable(node.op));
  Context context{state_->library, Mode::Run};
  Scope scope{context, node};
  for (const Value input : inputs) scope.inputs.push_back(Item::tensor(input));
  Values results = entry->lower(OpNode(node, scope));
  for (const Item& output : scope.outputs) {
    if (!output.is_tensor()) unsupported("{} gives no tensor, so it needs a TensorFlow graph", node.op);
    results.push_back(output.value);
  }
  return results;
}

ir::Value SingleOps::apply(std::string op, const ir::Values& inputs, Attributes attributes) {
  return lower({.op = std::move(op), .attributes = std::move(attributes)}, inputs).at(0);
}

}  // namespace thaw::tf
