#pragma once

// REST's replies, with numbers spelled as TensorFlow Serving spells them.

#include "tools/serve/examples.h"

namespace thaw::serve {

// "predictions", split on the first axis, or else "outputs".
std::string predict_reply(const NamedTensors& results, bool is_in_rows);

// What follows "outputs": one tensor, or an object of several. "inputs" has the same form.
std::string columns_as_json(const NamedTensors& tensors);

std::string examples_reply(ExampleMethod method, const NamedTensors& results, int64_t examples);

std::string error_reply(const Status& status);

// Bytes that are not UTF-8 stay as they are.
std::string json_string(std::string_view bytes);

}  // namespace thaw::serve
