#include "frontends/tensorflow/import/registry.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

namespace thaw::tf {

// One line for each file of ops/: X(math_ops, "Arithmetic") names its function, `OpTable math_ops()`, and
// its heading in docs/ops.md. Files may share a heading.
// clang-format off
#define THAW_OP_TABLES(X) \
  X(pointwise_ops, "Arithmetic and logic") \
  X(shape_ops, "Shapes and movement") \
  X(movement_ops, "Shapes and movement") \
  X(diagonal_ops, "Shapes and movement") \
  X(reduction_ops, "Reduction and search") \
  X(indexing_ops, "Indexing") \
  X(product_ops, "Neural networks") \
  X(convolution_ops, "Neural networks") \
  X(pooling_ops, "Neural networks") \
  X(layer_ops, "Neural networks") \
  X(recurrent_ops, "Neural networks") \
  X(random_ops, "Random numbers") \
  X(quantization_ops, "Quantisation") \
  X(quantized_layer_ops, "Quantisation") \
  X(string_ops, "Strings") \
  X(text_ops, "TF Text") \
  X(serialization_ops, "Strings") \
  X(table_ops, "Tables, files and tf.Example") \
  X(example_ops, "Tables, files and tf.Example") \
  X(sparse_ops, "Sparse and ragged tensors") \
  X(ragged_ops, "Sparse and ragged tensors") \
  X(cross_ops, "Sparse and ragged tensors") \
  X(image_file_ops, "Images") \
  X(image_ops, "Images") \
  X(image_part_ops, "Images") \
  X(selection_ops, "Detection and sequence decoding") \
  X(signal_ops, "Audio and Fourier transforms") \
  X(linear_algebra_ops, "Linear algebra") \
  X(special_function_ops, "Special functions") \
  X(basic_ops, "Constants, inputs and checks") \
  X(control_flow_ops, "Calls and control flow") \
  X(list_ops, "Lists and tensor arrays") \
  X(tensor_array_ops, "Lists and tensor arrays") \
  X(dataset_ops, "tf.data") \
  X(dataset_reader_ops, "tf.data") \
  X(xla_ops, "XLA") \
  X(variable_ops, "Variables") \
  X(optimizer_ops, "Optimisers") \
  X(fpga_ops, "FPGA") \
  /* end of the list */
// clang-format on

#define THAW_DECLARE(table, heading) OpTable table();
THAW_OP_TABLES(THAW_DECLARE)
#undef THAW_DECLARE

namespace {

struct Family {
  OpTable table;
  std::string_view heading;
};

std::vector<Family> families() {
#define THAW_FAMILY(table, heading) {table(), heading},
  return {THAW_OP_TABLES(THAW_FAMILY)};
#undef THAW_FAMILY
}

std::unordered_map<std::string_view, const OpEntry*> index_ops() {
  std::unordered_map<std::string_view, const OpEntry*> index;
  for (const Family& family : families()) {
    for (const OpEntry& entry : family.table) {
      for (const std::string_view op : split_words(entry.ops)) {
        if (!index.emplace(op, &entry).second)
          throw std::logic_error(fmt::format("{} has two lowerings", op));
      }
    }
  }
  return index;
}

}  // namespace

const OpEntry* find_op(std::string_view op) {
  static const auto index = index_ops();
  const auto found = index.find(op);
  return found == index.end() ? nullptr : found->second;
}

std::vector<OpFamily> op_families() {
  std::map<std::string_view, std::vector<std::string_view>> by_heading;
  for (const Family& family : families()) {
    for (const OpEntry& entry : family.table) {
      for (const std::string_view op : split_words(entry.ops)) by_heading[family.heading].push_back(op);
    }
  }
  std::vector<OpFamily> result;
  for (auto& [heading, ops] : by_heading) {
    std::ranges::sort(ops);
    result.push_back({heading, std::move(ops)});
  }
  return result;
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const size_t length = std::min(text.find(' '), text.size());
    if (length > 0) words.push_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

}  // namespace thaw::tf
