#pragma once

// Loading and running a model.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "thaw/error.h"
#include "thaw/options.h"
#include "thaw/tensor.h"

namespace thaw {

namespace session {
class Session;
}

// An input or output of a model.
struct TensorSpec {
  std::string name;    // The signature's key, or else the tensor's name.
  std::string tensor;  // "node:0".
  std::optional<DType> dtype;
  std::optional<Shape> shape;  // Empty if even the rank is unknown.
  bool optional = false;       // An input that has a default.
};

// One way to call a SavedModel.
struct Signature {
  std::string key;
  std::string method;
  std::vector<TensorSpec> inputs;  // Sorted by key, as are the outputs.
  std::vector<TensorSpec> outputs;
};

// Keyed by a signature key, a tensor name ("X:0") or a node name ("X").
using NamedTensors = std::map<std::string, Tensor>;

// A loaded TensorFlow model. Copies share it, and any number of threads may run it at once. All its
// signatures share its variables. Where a signature's key is empty, the one that it was loaded with is meant.
class THAW_PUBLIC Model {
 public:
  // `path` is a GraphDef, a SavedModel or a checkpoint, named by any of its files or by its folder, or a
  // model of Keras, TensorFlow Lite or TensorFlow.js.
  static Model load(const std::string& path, const LoadOptions& options = {});

  std::vector<Signature> signatures() const;

  // Those of the signature, or else the graph's evident results and the placeholders that they need.
  const std::vector<TensorSpec>& inputs(const std::string& signature = {}) const;
  const std::vector<TensorSpec>& outputs(const std::string& signature = {}) const;

  // What the file says about any tensor that could be fed. Throws, with suggestions, for an unknown name.
  TensorSpec describe(const std::string& name, const std::string& signature = {}) const;

  // Whether it is proved that each example's results are the same in any batch, so that calls may be joined
  // or split by rows. The inputs whose first size is unknown hold the examples; the others apply to all of
  // them.
  bool has_independent_rows(const std::string& signature = {}) const;

  // Computes the named tensors, or by default outputs(). Results are keyed by the names asked for.
  // A node that has no output, such as an initialiser, is run for its effects and gives no result.
  NamedTensors run(const NamedTensors& feeds, const std::vector<std::string>& outputs = {},
                   const RunOptions& options = {}) const;

 private:
  friend session::Session& session_of(const Model& model);  // For Thaw's own bindings.

  explicit Model(std::shared_ptr<session::Session> loaded) : session_(std::move(loaded)) {}

  std::shared_ptr<session::Session> session_;
};

}  // namespace thaw
