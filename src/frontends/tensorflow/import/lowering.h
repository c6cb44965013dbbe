#pragma once

// What a lowering sees. A lowering turns one TensorFlow node into core ops, using ir/build.h.

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "frontends/tensorflow/files/graph_def.h"
#include "ir/build.h"

namespace thaw::tf {

using ir::Value;
using ir::Values;

// State that a handle names, such as a variable or a table. Handles are resolved during import.
class Resource {
 public:
  virtual ~Resource() = default;
};

class Scope;

// The node being lowered.
class OpNode {
 public:
  OpNode(const NodeDef& def, Scope& scope) : def_(def), scope_(scope) {}

  const std::string& name() const { return def_.name; }
  const std::string& op() const { return def_.op; }
  int producer() const;  // The graph's version.

  // Data inputs. A reference variable is read at the time of the call.
  int input_count() const;
  Value input(int position) const;
  Value operator[](int position) const { return input(position); }
  Values inputs(int first = 0) const;
  Values inputs(int first, int count) const;

  // Inputs that must be known before the run, such as axes. These throw Error::Kind::NeedsStatic otherwise.
  const Tensor& constant(int position) const;
  std::vector<int64_t> constant_integers(int position) const;
  int64_t constant_integer(int position) const;

  // Attributes. Files leave out those that have TensorFlow's default, so pass it; without one, a missing
  // attribute is an error. A missing list is empty.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  float real(std::string_view key, std::optional<float> fallback = {}) const;
  bool flag(std::string_view key, std::optional<bool> fallback = {}) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  DType dtype(std::string_view key, std::optional<DType> fallback = {}) const;
  PartialShape shape(std::string_view key) const;  // Of unknown rank if it is missing.
  const Tensor& tensor(std::string_view key) const;
  std::vector<DType> dtypes(std::string_view key) const;
  const Attribute& list(std::string_view key) const;

  // The resource that this node creates, made on first use and shared by all of a model's graphs. It is
  // identified by `container` and `shared_name`, or else by the node's name. The node's result is its handle,
  // so the lowering returns no value.
  void define_resource(FunctionRef<std::shared_ptr<Resource>()> make) const;

  // The resource whose handle is the given input.
  std::shared_ptr<Resource> resource(int position) const;

  // What identifies the node's own state, whether or not its function has been inlined.
  NodeHome home() const;

  // For the lowerings of calls, control flow and variables.
  Scope& scope() const { return scope_; }

 private:
  const NodeDef& def_;
  Scope& scope_;
};

// Returns the node's outputs in TensorFlow's order. Unused ones cost nothing.
using Lowering = Values (*)(const OpNode& node);

struct OpEntry {
  std::string_view ops;  // TensorFlow's names, separated by spaces: "Add AddV2".
  Lowering lower;
  // Only for ops with several named outputs, which functions refer to by name: "values indices". A list is
  // followed by the attribute that gives its length as an integer or a list: "indices*num_sparse
  // dense*Tdense".
  std::string_view outputs = {};
};

// A family's file defines one function that returns its table; registry.cc lists those functions.
using OpTable = std::span<const OpEntry>;

}  // namespace thaw::tf
