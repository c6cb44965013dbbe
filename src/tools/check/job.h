#pragma once

// From a case to the job that every engine is given.

#include <string>
#include <vector>

#include "tools/engines/case.h"
#include "tools/engines/engine.h"

namespace thaw::tools {

// Reads or generates the feeds, and settles the outputs. An input that the model lacks is left out, as
// tf2onnx's runner leaves it out, and `notes` is told.
Job prepare_job(const Case& source, const NamedTensors& expected, std::vector<std::string>& notes);

// Loaded only to be asked about its inputs and outputs.
Model load_to_describe(const ModelSource& source);

// "node:0", for a signature key, a node's name or a tensor's. One key may name an input and an output.
std::string input_tensor(const Model& model, const std::string& name);
std::string output_tensor(const Model& model, const std::string& name);

}  // namespace thaw::tools
