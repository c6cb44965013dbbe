#pragma once

#include "import/text_graph.h"

namespace thaw::testing {

// A saved_model.pbtxt. At each call "asset_text" reads the asset, and "named_text" the file that "name" is
// fed.
inline std::string asset_reader(const std::string& asset) {
  return "meta_graphs { graph_def {" + placeholder("asset", {}, "STRING") +
         placeholder("name", {}, "STRING") + node("asset_text", "ReadFile", {"asset"}) +
         node("named_text", "ReadFile", {"name"}) +
         "} asset_file_def { tensor_info { name: 'asset:0' } filename: '" + asset + "' } }";
}

}  // namespace thaw::testing
