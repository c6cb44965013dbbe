#pragma once

// From a file's subgraphs to core ops, with the state that all of its signatures share.

#include <map>
#include <memory>

#include "frontends/tensorflow/single_ops.h"
#include "frontends/tflite/op_node.h"
#include "host_ops/table.h"
#include "ir/state.h"

namespace thaw::tflite {

// Why Thaw cannot run the op, as frontend::DeclaredNode has it. Empty if it can.
std::string refusal_of(const Operator& op, const Subgraph& graph);

// What messages and profiles call the op.
std::string name_of(const Operator& op, const Subgraph& graph);

// Not thread-safe. The file must outlive it.
class Importer {
 public:
  // A handle is a constant that holds a resource's number, so it passes through loops like any other.
  struct Resource {
    std::string name;
    std::shared_ptr<ir::Variable> variable;  // Made when its type is first seen.
    std::shared_ptr<host_ops::Table> table;
  };

  explicit Importer(const ModelFile& file);

  const ModelFile& file() const { return file_; }
  tf::SingleOps& tensorflow() { return tensorflow_; }

  // From now on a quantised op is its plain form between dequantize and quantize, as other engines take it,
  // and the states of recurrent ops start afresh in each call.
  void lower_for_export() { is_for_export_ = true; }
  bool is_for_export() const { return is_for_export_; }

  // Runs the subgraphs that CALL_ONCE names.
  void initialize();

  // Inside ir::trace, as are the rest. Lowers the given ops of a subgraph. `values` has an entry for each of
  // its tensors, and those that are set are kept.
  Values lower(int subgraph, Values values, std::span<const size_t> ops, std::span<const int> results);

  // The whole of a subgraph.
  Values call(int subgraph, const Values& arguments);

  Value handle_of(const std::string& name);
  Resource& resource_of(Value handle);

  // Whether the variables keep the values that initialize() has given them.
  bool has_fixed_variables() const { return has_fixed_variables_; }

  void write_state(int subgraph, int tensor, Value value);

 private:
  Value unwritten_tensor(int subgraph, int tensor);
  Values lower_op(int subgraph, const Operator& op, Values inputs);
  Values lower_in_real_numbers(int subgraph, const Operator& op, Values inputs);
  std::shared_ptr<ir::Variable> state_of(int subgraph, int tensor);

  const ModelFile& file_;
  tf::SingleOps tensorflow_;
  bool is_for_export_ = false;
  bool has_fixed_variables_ = false;
  std::vector<Resource> resources_;
  std::map<std::string, int64_t> resource_numbers_;
  std::map<std::pair<int, int>, std::shared_ptr<ir::Variable>> states_;  // By subgraph and tensor.
};

}  // namespace thaw::tflite
