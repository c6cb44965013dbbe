#pragma once

// The types that each of TensorFlow's ops takes and gives. Running a graph needs none of this, but a program
// may ask about any node, even one that Thaw cannot run.

#include <optional>
#include <string_view>
#include <vector>

#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::tensorflow_c {

using Types = std::vector<tf::TfType>;

// One tensor, or a list of them.
struct Argument {
  tf::TfType type;                  // Unless an attribute says otherwise.
  std::string_view type_attribute;  // Of a list with no count, it holds each tensor's type.
  std::string_view count_attribute;
  bool is_list = false;
  bool is_reference = false;
};

struct OpSignature {
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
};

// Empty if TensorFlow has no such op built in.
std::optional<OpSignature> signature_of(std::string_view op);

// The result refers to the function.
OpSignature signature_of(const tf::FunctionDef& function);

// One for each tensor. Throws if the node lacks an attribute that has no default.
Types types_of(const std::vector<Argument>& arguments, const tf::NodeDef& node);

// Sets the attributes that follow from giving tensors of these types for the argument.
void infer_attributes(const Argument& argument, const Types& given, tf::NodeDef& node);

}  // namespace thaw::tensorflow_c
