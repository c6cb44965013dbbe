#pragma once

// The weights that `weightsManifest` lists, from their shards.

#include "frontends/keras/python/object.h"

namespace thaw::tfjs {

using NamedWeights = std::vector<std::pair<std::string, Tensor>>;

// In order, and no longer quantised. `admit` gives the path of a shard that may be read, or throws.
NamedWeights read_weights(const keras::Object& manifest, FunctionRef<std::string(const std::string&)> admit);

}  // namespace thaw::tfjs
