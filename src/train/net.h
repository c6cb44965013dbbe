#pragma once

// Nets in the notation "INPUT + Conv2d[3,3]-32 + MaxPool[2,2] + FC-800 + DP + LSTM-128 + OUTPUT".

#include <string>
#include <string_view>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::train {

// Weights, in order: Dense, Output and Conv have a kernel and a bias; Lstm has Keras's kernel, recurrent
// kernel and bias, with the gates in the order input, forget, cell, output.
struct NetLayer {
  enum class Kind : uint8_t {
    Dense,    // With ReLU. Flattens its input.
    Conv,     // Stride 1, SAME, with ReLU.
    MaxPool,  // The stride is the window. VALID.
    AvgPool,
    Dropout,
    Lstm,    // The first axis of an example is time, and the rest are flattened. Gives the last state.
    Output,  // Dense without the ReLU, with a unit for each class, label or value.
  };

  Kind kind;
  int64_t units = 0;  // Or filters.
  Shape window;       // Height and width.
  double rate = 0;    // The fraction that is dropped.
  Shape input;        // Of one example, as the layer sees it.
  Shape output;
};

struct Net {
  Shape example;
  std::vector<NetLayer> layers;  // The last is the Output.
};

Net parse_net(std::string_view text, const Shape& example, int64_t classes);

// "dense" and "dense_2". Weights are named after their layers.
std::string op_of(const NetLayer& layer);
std::string layer_name(const NetLayer& layer, size_t position);

// The notation, with nothing left to a default.
std::string to_string(const Net& net);

}  // namespace thaw::train
