#pragma once

// Looking at a TensorFlow model: its ops, what stops it from running, and what freezing has broken.

#include "frontends/common/report.h"
#include "frontends/tensorflow/files/model_file.h"
#include "ir/graph.h"

namespace thaw::tf {

// As Frontend::report and Frontend::preview, for the signature with this key.
Report report_on(const ModelFile& file, const std::string& key, const std::vector<std::string>& outputs);
ir::GraphPtr preview_of(const ModelFile& file, const std::string& key,
                        const std::vector<std::string>& outputs);

}  // namespace thaw::tf
