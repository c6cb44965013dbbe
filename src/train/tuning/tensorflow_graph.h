#pragma once

// A TensorFlow model that is open for fine-tuning.

#include "frontends/tensorflow/interface.h"
#include "frontends/tensorflow/write/saved_model.h"
#include "train/tuning/tunable.h"

namespace thaw::train::tuning {

struct TensorFlowGraph {
  explicit TensorFlowGraph(const FineTuning& what);

  tf::ModelFile file;
  // If the model is a SavedModel with variables: its other files, as they were at the start.
  std::optional<tf::SavedModel> original_files;
  tf::ModelFile linked;  // The same, with its custom gradients. This is what is imported.
  tf::Importer importer;
  tf::Interface interface;
};

// Every float variable and constant that the probe uses, in the order of their first use.
std::vector<StoredWeight> find_weights(const TensorFlowGraph& model, const ir::Graph& probe);

// The tensor that a node holds, if it is a float constant.
const tf::LazyTensor* float_constant(const tf::NodeDef& node);

// A SavedModel in which only variables change keeps its graph byte for byte. Anything else keeps the part
// that its signatures need, gains a signature if it has none, and records the roles of its weights.
tf::SavedModel with_weights(const TensorFlowGraph& model, const Call& call, const Update& update);

}  // namespace thaw::train::tuning
