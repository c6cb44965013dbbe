#pragma once

// Writing a model in another form: as ONNX, or as a frozen GraphDef.

#include "export/onnx.h"
#include "session/selection.h"

namespace thaw {

struct ConvertOptions {
  NamedTensors constants;  // Inputs that are given a value now.
  NamedTensors examples;   // Feeds, which tell an input's rank and dtype if the model does not.
  std::vector<std::string> inputs_as_nchw;
  std::vector<std::string> outputs_as_nchw;
  // In ONNX, in order. By default the names that they were selected by.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  bool use_graph_names = false;  // Tensor names instead of signature keys.
  int opset = 0;                 // As in onnx::Options.
  bool expose_state = false;     // The variables that a call changes become inputs and outputs.
};

struct Converted {
  struct Terminal {
    TensorSpec spec;  // In the source model.
    onnx::Terminal onnx;
  };

  // The names in ONNX of a variable before and after a call.
  struct State {
    std::string input, output;
    Tensor initial;
  };

  std::vector<Terminal> inputs;
  std::vector<Terminal> outputs;
  std::vector<State> states;
  onnx::Export result;  // For onnx::save. Its notes include the choices made on the user's behalf.
};

// Throws one error that lists all that ONNX cannot express.
Converted convert_to_onnx(const Selection& selection, const ConvertOptions& options);

// Writes the file whole or not at all.
FrozenFile freeze_model(const Selection& selection, const std::string& path, bool as_text);

}  // namespace thaw
