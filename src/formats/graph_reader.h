#pragma once

// The binary GraphDef and MetaGraphDef messages. A `message` is a part of `file`.

#include "formats/file.h"
#include "formats/model_file.h"

namespace thaw::formats {

GraphDef parse_graph(const Bytes& file, std::string_view message);

std::vector<std::string> parse_tags(std::string_view meta_graph);

// Fills in all that the message says. Assets keep the names that it gives them.
void parse_meta_graph(const Bytes& file, std::string_view message, ModelFile& model);

// For a TF2 model with no signature. `model` has been read from `meta_graph`, and has its checkpoint.
void offer_concrete_functions(std::string_view meta_graph, ModelFile& model);

}  // namespace thaw::formats
