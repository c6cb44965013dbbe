#pragma once

// The names of ops, and their options as attributes.

#include "frontends/tflite/files/flat_table.h"
#include "frontends/tflite/files/model_file.h"

namespace thaw::tflite {

// What a TensorFlow op's name has before it.
inline constexpr std::string_view kFlexPrefix = "Flex";

std::string op_name(FlatTable code);

// Sets the op's options and subgraphs. `custom` is a copy of the bytes that a custom op has for options.
void read_options(FlatTable table, const std::string& custom, Operator& op);

}  // namespace thaw::tflite
