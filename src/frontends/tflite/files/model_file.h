#pragma once

// A .tflite file as plain structures. Every index in them is in range, and nothing refers to the file.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontends/tensorflow/files/graph_def.h"
#include "thaw/tensor.h"

namespace thaw::tflite {

// real = scale * (stored - zero point). There is one pair, or one for each position along the axis.
struct Quantization {
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int axis = 0;
};

struct TensorInfo {
  // An int32 bias has a scale too, but is only ever read beside a narrower tensor.
  bool is_quantized() const { return !quantization.scales.empty() && size_of(*dtype) <= 2; }

  std::string name;            // Unique in its subgraph.
  std::optional<DType> dtype;  // Handles and lists have none.
  Shape shape;                 // With kUnknown for the sizes that are meant to vary.
  Quantization quantization;   // Only of integers.
  Tensor value;                // Of a constant: dense, and with whole bytes for elements.
  bool is_state = false;       // An op updates it in place, from call to call.
  std::string refusal;         // What it has that Thaw cannot read, or empty.
};

inline constexpr int kOmitted = -1;

struct Operator {
  std::string op;           // "CONV_2D", or a custom op's name.
  std::vector<int> inputs;  // Some may be kOmitted.
  std::vector<int> outputs;
  std::vector<int> intermediates;  // They only hold the scales of inner results.
  tf::Attributes options;          // By the names in options.cc.
  std::vector<int> subgraphs;      // Those that it runs, in the order of its options.
};

struct Subgraph {
  std::vector<TensorInfo> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operator> operators;
  bool has_effects = false;  // Whether it, or one that it runs, assigns to a variable.
};

struct SignatureDef {
  std::string key;
  int subgraph = 0;
  std::vector<std::pair<std::string, int>> inputs;  // Keys and tensors.
  std::vector<std::pair<std::string, int>> outputs;
};

// What the embedded metadata says of the first subgraph's tensors.
struct Metadata {
  std::map<int, std::string> pixel_ranges;
  std::map<int, std::string> labels;  // A line for each class.
};

struct ModelFile {
  std::vector<Subgraph> subgraphs;  // At least one, and none runs itself.
  std::vector<SignatureDef> signatures;
  Metadata metadata;
};

ModelFile read_model(const std::string& path);

}  // namespace thaw::tflite
