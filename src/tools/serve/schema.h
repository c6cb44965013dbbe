#pragma once

// What takes the schema in serving.proto: the text format, JSON and reflection. Types go by their short
// names.

#include <string>
#include <string_view>

namespace thaw::serve {

// The message in a text file, as binary.
std::string read_text_message(const std::string& path, const std::string& type);

// As TensorFlow Serving prints it: with the fields' own names, their defaults, and int64s as strings.
std::string message_as_json(const std::string& binary, const std::string& type);

// One turn of gRPC's ServerReflectionInfo, which is the same in v1 and v1alpha.
std::string reflect(std::string_view request);

}  // namespace thaw::serve
