#pragma once

// From a model's JSON to its layers, which do not have their weights yet.

#include "frontends/keras/layers/layer.h"

namespace thaw::keras {

// A layer that cannot run is read too, and says why.
std::shared_ptr<Layer> read_description(const Object& description, const Writer& writer);

// For a file that does not say.
Writer evident_writer(const Object& description);

}  // namespace thaw::keras
