#pragma once

#include <string>

namespace thaw::formats {

// Throws unless a SavedModel can be written there: the folder must be new, empty, or hold only a SavedModel.
void check_saved_model_folder(const std::string& folder);

}  // namespace thaw::formats
