#pragma once

// The names of ops, and their options as attributes.

#include "frontends/tflite/files/model_file.h"
#include "io/flat_table.h"

namespace thaw::tflite {

// What a TensorFlow op's name has before it.
inline constexpr std::string_view kFlexPrefix = "Flex";

std::string op_name(io::FlatTable code);

// Sets the op's options and subgraphs. `custom` is a copy of the bytes that a custom op has for options.
void read_options(io::FlatTable table, const std::string& custom, Operator& op);

}  // namespace thaw::tflite
