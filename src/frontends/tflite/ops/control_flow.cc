// Branches, loops and calls, and the variables and tables that outlive a call.

#include "frontends/tflite/files/tensors.h"
#include "frontends/tflite/importer.h"
#include "host_ops/table_search.h"
#include "ir/item_map.h"

namespace thaw::tflite {
namespace {

using namespace ir;
using N = const OpNode&;

Value as_flag(const Values& values) {
  if (values.empty()) fail("there is no condition");
  return reshape(values[0], indices({}));
}

Values lower_if(const OpNode& node) {
  Values arguments = node.inputs();
  const Value condition = as_flag(arguments);
  arguments.erase(arguments.begin());
  const auto branch = [&](int which) { return node.importer().call(node.subgraph(which), arguments); };
  return if_else(condition, [&] { return branch(0); }, [&] { return branch(1); });
}

Values lower_while(const OpNode& node) {
  Importer& importer = node.importer();
  return while_loop(
      node.inputs(), [&](const Values& values) { return as_flag(importer.call(node.subgraph(0), values)); },
      [&](const Values& values) { return importer.call(node.subgraph(1), values); });
}

Values lower_variable_handle(const OpNode& node) {
  const auto text = [&](std::string_view key) {
    return node.option(key).strings.empty() ? "" : node.option(key).strings[0];
  };
  return {node.importer().handle_of(text("container") + "/" + text("shared_name"))};
}

// `tensor` is read from it or assigned to it.
std::shared_ptr<Variable> variable_of(const OpNode& node, const TensorInfo& tensor) {
  Importer::Resource& resource = node.importer().resource_of(node[0]);
  if (!tensor.dtype) unsupported("a variable that holds no tensor is not supported");
  if (!resource.variable)
    resource.variable = std::make_shared<Variable>(resource.name, Type{*tensor.dtype, tensor.shape});
  return resource.variable;
}

Values lower_read_variable(const OpNode& node) {
  const std::shared_ptr<Variable> variable = variable_of(node, node.result_info());
  return {node.importer().has_fixed_variables() ? constant(variable->read()) : apply(ReadVar{variable}, {})};
}

Values lower_assign_variable(const OpNode& node) {
  return emit(WriteVar{variable_of(node, node.info(1))}, {node[1]});
}

Values lower_table_handle(const OpNode& node) {
  const Value handle = node.importer().handle_of(fmt::format("table {}", node.integer("table")));
  const std::optional<DType> key = dtype_from_code(node.integer("key_type")),
                             value = dtype_from_code(node.integer("value_type"));
  if (!key || !value) fail("a table's keys and values must be tensors");
  std::shared_ptr<host_ops::Table>& table = node.importer().resource_of(handle).table;
  if (!table) table = std::make_shared<host_ops::Table>(host_ops::Table::Definition{*key, *value});
  return {handle};
}

std::shared_ptr<host_ops::Table> table_of(const OpNode& node) {
  auto table = node.importer().resource_of(node[0]).table;
  if (!table) fail("the first input is not a table");
  return table;
}

Values lower_table_import(const OpNode& node) {
  const auto run = [table = table_of(node)](std::span<const Tensor> in) {
    table->assign(in[0], in[1]);
    return std::vector<Tensor>();
  };
  const auto infer = [](std::span<const Type>) { return std::vector<Type>(); };
  return emit(Host{"table_assign", infer, run, Host::Effect::Writes}, {node[1], node[2]});
}

Values lower_table_find(const OpNode& node) {
  const auto table = table_of(node);
  const ItemMap infer{node[1].rank(), {table->definition().value_dtype}};
  return emit(Host{"table_find", infer, host_ops::TableSearch{table}, Host::Effect::Reads},
              {node[1], take(flatten(node[2]), 0, 0)});
}

Values lower_table_size(const OpNode& node) {
  const auto run = [table = table_of(node)](std::span<const Tensor>) {
    return std::vector{Tensor::scalar(table->size())};
  };
  const auto infer = [](std::span<const Type>) { return std::vector{Type{DType::I64}}; };
  return {flatten(apply(Host{HostFn::TableSize, infer, run, Host::Effect::Reads}, {}))};
}

constexpr OpEntry kControlFlowOps[] = {
    {"IF", lower_if, as_stored},
    {"WHILE", lower_while, as_stored},
    {"STABLEHLO_COMPOSITE", [](N n) { return n.importer().call(n.subgraph(0), n.inputs()); }, as_stored},
    {"CALL_ONCE", [](N) { return Values(); }},  // Importer::initialize has run it.
    {"VAR_HANDLE", lower_variable_handle},
    {"READ_VARIABLE", lower_read_variable, as_stored},
    {"ASSIGN_VARIABLE", lower_assign_variable, as_stored},
    {"HASHTABLE", lower_table_handle},
    {"HASHTABLE_IMPORT", lower_table_import},
    {"HASHTABLE_FIND", lower_table_find},
    {"HASHTABLE_SIZE", lower_table_size},
};

}  // namespace

OpTable control_flow_ops() { return kControlFlowOps; }

}  // namespace thaw::tflite
