#pragma once

// The binary GraphDef and MetaGraphDef messages. A `message` is a part of `file`.

#include "frontends/tensorflow/files/model_file.h"
#include "io/file.h"

namespace thaw::tf {

GraphDef parse_graph(const io::Bytes& file, std::string_view message);

std::vector<std::string> parse_tags(std::string_view meta_graph);

// Fills in all that the message says. Assets keep the names that it gives them.
void parse_meta_graph(const io::Bytes& file, std::string_view message, ModelFile& model);

// For a TF2 model with no signature. `model` has been read from `meta_graph`, and has its checkpoint.
void offer_concrete_functions(std::string_view meta_graph, ModelFile& model);

}  // namespace thaw::tf
