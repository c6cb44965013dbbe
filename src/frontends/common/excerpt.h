#pragma once

// The part of a model that a user has chosen to export.

#include "frontends/common/frontend.h"

namespace thaw {

// Names are signature keys, tensor names or node names.
struct Selection {
  struct Input {
    std::string name;
    std::optional<Shape> shape;  // Replaces what the model declares.
  };

  std::string path;
  LoadOptions load;
  std::vector<Input> inputs;         // The placeholders that the outputs need are added to these.
  std::vector<std::string> outputs;  // By default the model's.
};

struct FrozenFile {
  std::vector<TensorSpec> inputs;  // With the tensors that they are in the frozen graph.
  std::vector<TensorSpec> outputs;
  int64_t node_count = 0;
  int64_t variable_count = 0;
  std::vector<std::string> notes;
};

namespace frontend {

// A selection with its names resolved. It must not outlive its front end.
class Excerpt {
 public:
  virtual ~Excerpt() = default;

  // The tensor that a feed of this name replaces.
  virtual std::string tensor_fed_by(const std::string& name) const = 0;

  // In place of Frontend::initialize.
  virtual void initialize() = 0;

  // From `inputs`, with the types that they have by now, to `outputs`.
  virtual Lowered lower() = 0;

  // If lower() fails only for ops that Thaw lacks, the nodes that have them.
  virtual std::vector<ir::Origin> unknown_nodes() const = 0;

  struct Cut {
    bool is_after = false;  // Whether the tensors become the inputs, and not the outputs.
    std::vector<std::string> tensors;
  };

  // What might be selected instead, so as to be rid of these nodes. The one that keeps more comes first.
  virtual std::vector<Cut> cuts_around(const std::vector<std::string>& nodes) const = 0;

  // The same with its calls inlined, so that a cut can name the nodes in them. Null if that changes nothing.
  virtual std::unique_ptr<Excerpt> inlined() const = 0;

  // As a GraphDef, whole or not at all. Throws for a format that holds no such thing.
  virtual FrozenFile freeze(const std::string& path, bool as_text) const = 0;

  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<std::string> notes;  // The choices made on the user's behalf.
};

}  // namespace frontend
}  // namespace thaw
