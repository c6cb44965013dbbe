// Lookup tables, and the files that a model brings with it.

#include "frontends/tensorflow/ops/tables.h"

#include "frontends/common/own_files.h"
#include "frontends/tensorflow/import/context.h"
#include "frontends/tensorflow/ops/host_op.h"
#include "host_ops/table_search.h"
#include "host_ops/vocabulary.h"
#include "ir/item_map.h"

namespace thaw::tf {
namespace {

using namespace ir;

struct TableResource : Resource, host_ops::Table {
  using Table::Table;

  bool is_made_at_load = false;
};

// Each run of an anonymous table's op makes a new table, unless it is one that loading the model filled.
void renew(const OpNode& node, const host_ops::Table::Definition& definition) {
  const auto table = std::make_shared<TableResource>(definition);
  const auto clear = [table](Arguments) {
    table->clear();
    return Tensors{};
  };
  host_values("table_clear", {}, {}, clear, Effect::Writes);
  node.scope().context.writes_variables = true;  // So that calls take turns with it.
  node.scope().outputs = {Item::handle(table)};
}

Values lower_table(const OpNode& node) {
  host_ops::Table::Definition definition = {.key_dtype = node.dtype("key_dtype"),
                                            .value_dtype = node.dtype("value_dtype"),
                                            .value_shape = node.shape("value_shape").value_or(Shape{}),
                                            .is_mutable = node.op().find("Mutable") != std::string::npos};
  // A dense table's inputs are its keys for empty and deleted slots.
  for (int i = 0; i < node.input_count(); ++i) {
    definition.reserved_keys.push_back(node.constant(i));
    definition.key_shape = node.constant(i).shape();
  }
  const Mode mode = node.scope().context.mode;
  node.define_resource([&] {
    auto table = std::make_shared<TableResource>(definition);
    table->is_made_at_load = mode == Mode::Load;
    return table;
  });
  const auto* table = dynamic_cast<const TableResource*>(node.scope().outputs[0].resource.get());
  if (node.op().starts_with("Anonymous") && mode == Mode::Run && table && !table->is_made_at_load)
    renew(node, definition);
  return {};
}

std::vector<Size> fixed_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }

Values lower_find(const OpNode& node) {
  const auto table = table_of(node);
  const host_ops::Table::Definition& definition = table->definition();
  const int leading = std::max(node[1].rank() - static_cast<int>(definition.key_shape.size()), 0);
  const ItemMap infer{leading, {definition.value_dtype, definition.value_shape}};
  return emit(Host{"table_find", infer, host_ops::TableSearch{table}, Effect::Reads}, {node[1], node[2]});
}

Values lower_size(const OpNode& node) {
  return {host_value(
      HostFn::TableSize, {}, {DType::I64},
      [table = table_of(node)](Arguments) { return Tensor::scalar(table->size()); }, Effect::Reads)};
}

Values lower_export(const OpNode& node) {
  const auto table = table_of(node);
  const host_ops::Table::Definition& definition = table->definition();
  std::vector<Result> results = {{definition.key_dtype, fixed_sizes(definition.key_shape)},
                                 {definition.value_dtype, fixed_sizes(definition.value_shape)}};
  for (Result& result : results) result.sizes.insert(result.sizes.begin(), kUnknown);
  Values contents =
      host_values("table_contents", {}, results, [=](Arguments) { return table->contents(); }, Effect::Reads);
  // A dense table gives matrices, even of scalars.
  if (!definition.reserved_keys.empty()) {
    for (Value& part : contents) part = merge_axes(part, 1, part.rank());
  }
  return contents;
}

Values change_table(const OpNode& node, std::string name,
                    std::function<void(host_ops::Table&, Arguments)> change) {
  const auto run = [table = table_of(node), change = std::move(change)](Arguments in) {
    change(*table, in);
    return Tensors{};
  };
  node.scope().context.writes_variables = true;  // So that the call is never started again.
  return host_values(std::move(name), node.inputs(1), {}, run, Effect::Writes);
}

void expect_inputs(const OpNode& node, int count) {
  if (node.input_count() != count) fail("expected {} inputs, but got {}", count, node.input_count());
}

Values lower_import(const OpNode& node) {
  expect_inputs(node, 3);
  return change_table(node, "table_assign",
                      [](host_ops::Table& table, Arguments in) { table.assign(in[0], in[1]); });
}

Values lower_insert(const OpNode& node) {
  expect_inputs(node, 3);
  return change_table(node, "table_insert",
                      [](host_ops::Table& table, Arguments in) { table.insert(in[0], in[1]); });
}

Values lower_remove(const OpNode& node) {
  expect_inputs(node, 2);
  return change_table(node, "table_erase", [](host_ops::Table& table, Arguments in) { table.erase(in[0]); });
}

// Reads the files that the model may.
auto file_reader(const OpNode& node) {
  return [files = node.scope().context.library.file().own_files](const Tensor& name) {
    return files->read(name.item<std::string>());
  };
}

Values lower_from_text_file(const OpNode& node) {
  expect_inputs(node, 2);
  const std::string delimiter = node.text("delimiter", "\t");
  if (delimiter.size() != 1) fail("the delimiter must be one byte, not {}", quote(delimiter));
  const host_ops::VocabularyLayout layout = {node.integer("key_index"), node.integer("value_index"),
                                             delimiter[0], node.integer("vocab_size", -1),
                                             node.integer("offset", 0)};
  return change_table(
      node, "table_from_file", [=, read = file_reader(node)](host_ops::Table& table, Arguments in) {
        const Tensors entries = host_ops::parse_vocabulary(read(in[0]), layout, table.definition().key_dtype,
                                                           table.definition().value_dtype);
        table.assign(entries[0], entries[1]);
      });
}

Values lower_read_file(const OpNode& node) {
  const auto run = [read = file_reader(node)](Arguments in) { return Tensor::scalar(read(in[0])); };
  return {host_value("read_file", {node[0]}, {DType::String}, run, Effect::Reads)};
}

constexpr OpEntry kOps[] = {
    {"HashTable HashTableV2 AnonymousHashTable MutableHashTable MutableHashTableV2 AnonymousMutableHashTable "
     "MutableHashTableOfTensors MutableHashTableOfTensorsV2 AnonymousMutableHashTableOfTensors "
     "MutableDenseHashTable MutableDenseHashTableV2 AnonymousMutableDenseHashTable",
     lower_table},
    {"LookupTableFind LookupTableFindV2", lower_find},
    {"LookupTableSize LookupTableSizeV2", lower_size},
    {"LookupTableExport LookupTableExportV2", lower_export, "keys values"},
    {"LookupTableImport LookupTableImportV2 InitializeTable InitializeTableV2", lower_import},
    {"LookupTableInsert LookupTableInsertV2", lower_insert},
    {"LookupTableRemoveV2", lower_remove},
    {"InitializeTableFromTextFile InitializeTableFromTextFileV2", lower_from_text_file},
    {"ReadFile", lower_read_file},
};

}  // namespace

std::shared_ptr<host_ops::Table> table_of(const OpNode& node, int position) {
  auto table = std::dynamic_pointer_cast<TableResource>(node.resource(position));
  if (!table) fail("input {} is not a lookup table", position);
  return table;
}

OpTable table_ops() { return kOps; }

}  // namespace thaw::tf
