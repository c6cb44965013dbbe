#pragma once

// Keras's own files, from Keras 1 to 3.

#include <memory>
#include <string>

#include "frontends/common/declared.h"
#include "frontends/keras/functions/context.h"

namespace thaw::keras {

// By its contents.
bool is_model(const std::string& path);

std::unique_ptr<frontend::Frontend> open_model(const std::string& path, const LoadOptions& options);

struct StoredModel;

// Its nodes are the network's steps. `substitutes` is looked at whenever they are lowered.
frontend::DeclaredFunction declaration_of(StoredModel stored, const Substitutes* substitutes = nullptr);

}  // namespace thaw::keras
