#pragma once

// What the authors of a model may embed in it: how to scale its pixels, and the names of its classes.

#include "frontends/tflite/files/model_file.h"
#include "io/file.h"

namespace thaw::tflite {

// `bytes` are a FlatBuffer of their own. The files that it names are in a zip archive at the end of `file`.
Metadata read_metadata(const std::string& bytes, const Subgraph& graph, const std::string& path,
                       const io::Bytes& file);

}  // namespace thaw::tflite
