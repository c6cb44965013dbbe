#pragma once

// A core graph as a SavedModel.

#include <string>
#include <vector>

#include "frontends/tensorflow/write/saved_model.h"
#include "ir/graph.h"

namespace thaw::tf {

// The names of inputs and outputs become the keys of the signature and, as far as they can, those of nodes.
struct CoreModel {
  struct Input {
    std::string name;
    std::string pixels;                // The range to record, if any.
    std::vector<std::string> columns;  // The headings of the table that it was fed from.
  };
  struct Variable {
    std::string name;
    Tensor value;
    bool is_trainable = true;
  };
  struct Output {
    std::string name;
    std::vector<std::string> labels;  // The names of its classes, if it has any.
  };

  ir::GraphPtr graph;  // (inputs..., variables...) -> outputs.
  std::vector<Input> inputs;
  std::vector<Variable> variables;
  std::vector<Output> outputs;
};

// Throws, naming the node, for a host op, for state and for random numbers.
SavedModel saved_model_of(const CoreModel& model);

}  // namespace thaw::tf
