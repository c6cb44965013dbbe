#pragma once

// Writing TensorFlow's checkpoints (V2) and SavedModels.

#include <map>
#include <set>

#include "frontends/tensorflow/files/model_file.h"
#include "io/file.h"

namespace thaw::tf {

struct BundleEntry {
  TfType type;
  Tensor value;
};
using Bundle = std::map<std::string, BundleEntry>;  // By key.

Bundle read_bundle(const Checkpoint& checkpoint);

// PREFIX.index and one data file.
void write_bundle(const Bundle& bundle, const std::string& prefix);

// The contents of a SavedModel's folder.
struct SavedModel {
  std::map<std::string, io::Bytes> files;  // All but the variables, by their paths in the folder.
  Bundle variables;
};

// For a file that was read from a SavedModel: all of it but the variables, safe from later changes.
SavedModel copy_saved_model_files(const ModelFile& file);

// A SavedModel for serving, from the file's signatures, assets and init ops, and the part of its graph that
// they need. `variables` are keyed by their nodes' names, and get a saver. All but the `frozen` are
// trainable.
SavedModel make_saved_model(ModelFile file, Bundle variables, const std::set<std::string>& frozen = {});

// Whole or not at all. Replaces a folder only if it is as an earlier call left it.
void write_saved_model(const SavedModel& model, const std::string& folder);

}  // namespace thaw::tf
