#pragma once

// Which part of a model to export, as users spell it.

#include "thaw/model.h"

namespace thaw {

// Names are signature keys, tensor names or node names.
struct Selection {
  struct Input {
    std::string name;
    std::optional<Shape> shape;  // Replaces what the model declares.
  };

  std::string path;
  LoadOptions load;
  std::vector<Input> inputs;         // The placeholders that the outputs need are added to these.
  std::vector<std::string> outputs;  // By default the model's.
};

// At the commas that are not inside a shape.
std::vector<std::string> split_lists(const std::vector<std::string>& lists);

// Each of the lists' items is as "X:0" or "X:0[-1,28,28,3]".
std::vector<Selection::Input> parse_inputs(const std::vector<std::string>& lists);

}  // namespace thaw
