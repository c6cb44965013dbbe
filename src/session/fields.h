#pragma once

// What a model's inputs want of the data that feeds them.

#include "data/reader.h"
#include "thaw/model.h"

namespace thaw::session {

// An input that is parsed as tf.Examples on the way to the outputs gets the features that are looked for.
data::Field field_of(const Model& model, const std::string& input, const std::vector<std::string>& outputs);

// Of every input.
std::vector<data::Field> fields_of(const Model& model, const std::vector<std::string>& outputs);

}  // namespace thaw::session
