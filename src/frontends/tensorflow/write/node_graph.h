#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontends/tensorflow/files/model_file.h"

namespace thaw::tf {

// A new placeholder of that type, or without a type the model's own constant of that name.
struct NodeInput {
  std::string name;
  std::optional<DType> dtype;
};

// A binary GraphDef of one of the model's nodes, as it is stored, reading `inputs`.
std::string node_graph(const ModelFile& model, const std::string& node, const std::vector<NodeInput>& inputs);

}  // namespace thaw::tf
