#pragma once

// Cases as folders: Thaw's own, marked by case.json, and TFOpTests', marked by frozen_model.pb.

#include <optional>
#include <string>
#include <vector>

#include "tools/engines/case.h"

namespace thaw::tools {

// Empty if `folder` is not a case.
std::optional<Case> read_case_folder(const std::string& folder);

// The cases at or below `root`, sorted, and named by their paths from there.
std::vector<Case> find_case_folders(const std::string& root);

// TFOpTests' files come as float64, since they do not tell their type.
NamedTensors read_stored(const StoredTensors& stored);

Tensor read_text_tensor(const std::string& stem, DType dtype);

struct Recording {
  ModelSource model;  // Its paths are relative to the folder.
  std::string recorded_with;
  Tolerance tolerance;
  NamedTensors feeds;
  NamedTensors expected;
  NamedTensors intermediates;
};

// These write all but the model's own files. TFOpTests' format wants tensor names, not signature keys.
void write_case(const std::string& folder, const Recording& recording);
void write_tfoptests_case(const std::string& folder, const Recording& recording);

}  // namespace thaw::tools
