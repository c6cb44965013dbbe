#pragma once

// Where a SavedModel may be written. export/saved_model.h does the writing.

#include <string>

namespace thaw::tf {

// Adds a hidden file that lists the others with their checksums. Call it last.
void seal_saved_model(const std::string& folder);

// Whether the folder is just as Thaw sealed it, so that a new model may replace it and lose nobody's work.
bool is_sealed_saved_model(const std::string& folder);

// Throws unless a SavedModel can be written there: the folder must be new, empty or sealed.
void check_saved_model_folder(const std::string& folder);

}  // namespace thaw::tf
