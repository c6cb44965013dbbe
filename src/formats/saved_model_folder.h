#pragma once

// Where a SavedModel may be written. export/saved_model.h does the writing.

#include <string>

namespace thaw::formats {

// Whether the folder holds a SavedModel and nothing else, so that a new one may replace it.
bool is_only_saved_model(const std::string& folder);

// Throws unless a SavedModel can be written there: the folder must be new, empty, or hold only a SavedModel.
void check_saved_model_folder(const std::string& folder);

}  // namespace thaw::formats
