#pragma once

// Keras's own files, from Keras 1 to 3.

#include <memory>
#include <string>

#include "frontends/common/declared.h"

namespace thaw::keras {

// Null unless `path` is such a file.
std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

struct StoredModel;

// For a format that holds a Keras model in its own way.
frontend::DeclaredFunction declaration_of(StoredModel stored);

}  // namespace thaw::keras
