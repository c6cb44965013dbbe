#pragma once

// What a lowering sees. A lowering turns one TFLite op into core ops, or into one of TensorFlow's.

#include "base/error.h"
#include "frontends/tflite/files/model_file.h"
#include "ir/build.h"
#include "ir/quantization.h"

namespace thaw::tflite {

using ir::Value;
using ir::Values;

class Importer;

// The quantisation of a tensor that has one scale.
struct Grid {
  Value zero_point() const { return ir::scalar(dtype, zero); }

  // The nearest integer that the dtype has.
  int32_t nearest(float real) const;

  DType dtype;
  float scale;
  int32_t zero;
};

class OpNode {
 public:
  // An input that is omitted is null.
  OpNode(Importer& importer, int subgraph, const Operator& op, Values inputs);

  Importer& importer() const { return importer_; }
  const std::string& op() const { return op_.op; }

  bool has(int input) const { return input < std::ssize(inputs_) && inputs_[input]; }
  Value operator[](int input) const;
  Value as_scalar(int input) const;  // LiteRT takes any tensor of one element for one.
  Values inputs() const;
  int result_count() const { return static_cast<int>(op_.outputs.size()); }

  // For an input that must be known before the run. These throw Error::Kind::NeedsStatic otherwise.
  std::vector<int64_t> constant_integers(int input) const;
  int64_t known_size(Value x, int axis) const;

  const TensorInfo& info(int input) const;
  const TensorInfo& result_info(int result = 0) const;
  DType result_dtype() const;

  // These throw unless the tensor is quantised, with one scale.
  Grid grid(int input) const;
  Grid result_grid() const;
  Grid intermediate_grid(int position) const;

  // Replaces an input that is a state, for the next op or call that reads it.
  void write_state(int input, Value value) const;

  // Options. If the file has no table of them, all are zero.
  int64_t integer(std::string_view key) const;
  float real(std::string_view key) const;
  bool flag(std::string_view key) const;
  const tf::Attribute& option(std::string_view key) const;
  int subgraph(int position) const;

  // TensorFlow's op of that name, with the options and these for its attributes.
  Values tensorflow(std::string op, const Values& inputs, tf::Attributes attributes = {}) const;

 private:
  int tensor_of(int input) const;

  Importer& importer_;
  int subgraph_;
  const std::vector<TensorInfo>& tensors_;
  const Operator& op_;
  Values inputs_;
};

// A function, or the name of the TensorFlow op that has the same inputs, attributes and results.
class Lowering {
 public:
  using Function = Values (*)(const OpNode&);

  constexpr Lowering() = default;
  constexpr Lowering(const char* tensorflow_op) : tensorflow_op_(tensorflow_op) {}
  template <std::convertible_to<Function> Callable>
  constexpr Lowering(Callable function) : function_(function) {}

  explicit operator bool() const { return function_ || tensorflow_op_; }
  bool is(Function function) const { return function_ == function; }

  Values operator()(const OpNode& node) const {
    return function_ ? function_(node) : node.tensorflow(tensorflow_op_, node.inputs());
  }

 private:
  Function function_ = nullptr;
  const char* tensorflow_op_ = nullptr;
};

struct OpEntry {
  std::string_view ops;  // Separated by spaces.
  Lowering plain;
  // For a node that has a quantised input or result. Without this, such a node is refused.
  Lowering quantized = {};
};

// The quantised lowering of an op that only moves or orders elements: the plain one, on the stored integers.
Values as_stored(const OpNode& node);

// Null for an op that Thaw lacks.
const OpEntry* find_op(std::string_view op);

// Each file of ops/ defines one of these.
using OpTable = std::span<const OpEntry>;
OpTable activation_ops();
OpTable arithmetic_ops();
OpTable control_flow_ops();
OpTable detection_ops();
OpTable image_ops();
OpTable layer_ops();
OpTable movement_ops();
OpTable normalization_ops();
OpTable recurrent_ops();
OpTable reduction_ops();

}  // namespace thaw::tflite
