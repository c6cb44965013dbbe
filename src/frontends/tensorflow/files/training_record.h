#pragma once

// What a model's file says about training it. Inference reads none of this.

#include <optional>

#include "frontends/tensorflow/files/model_file.h"

namespace thaw::tf {

// Which variables the model's author meant to be trained.
class Trainability {
 public:
  explicit Trainability(const ModelFile& model);

  // Of the variable with this node and this key in the checkpoint. Nothing if the file does not say.
  std::optional<bool> of(const std::string& node, const std::string& key) const;

 private:
  std::map<std::string, bool> by_node_;  // From TF1's collections.
  std::map<std::string, bool> by_key_;   // From TF2's objects.
};

// The attributes that link_custom_gradients() gives a node.
//
// A function that takes the gradient of each of the node's outputs, and some of the node's inputs.
inline constexpr std::string_view kGradientFunction = "_thaw_gradient_function";
// For each of its arguments, the input that it is, or -1 for the gradient of the next output.
inline constexpr std::string_view kGradientArguments = "_thaw_gradient_arguments";
// For each of its results, the input whose gradient that is.
inline constexpr std::string_view kGradientTargets = "_thaw_gradient_targets";

// The model, in which each node whose own gradient the file holds names that, and has what it captures as
// further inputs. TensorFlow would not load the result.
ModelFile link_custom_gradients(ModelFile model);

}  // namespace thaw::tf
