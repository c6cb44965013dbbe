#pragma once

// A signature has only keys, but a TF2 model's graph still shows the function that it was saved from.

#include "frontends/tensorflow/files/model_file.h"

namespace thaw::tf {

// The keys of the signature's inputs in the order of that function's arguments, or none if it is not shown.
std::vector<std::string> argument_order(const GraphDef& graph, const Signature& signature);

}  // namespace thaw::tf
