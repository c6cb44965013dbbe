#pragma once

// Choosing a part of a TensorFlow graph, to convert or to freeze.

#include "frontends/common/excerpt.h"
#include "frontends/tensorflow/files/model_file.h"

namespace thaw::tf {

// As Frontend::excerpt. The file must outlive the result.
std::unique_ptr<frontend::Excerpt> excerpt_of(const ModelFile& file, const Selection& selection,
                                              const NamedTensors& constants);

}  // namespace thaw::tf
