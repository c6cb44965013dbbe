#pragma once

// The ways in which Keras saves a model: HDF5, an archive, its entries in a folder, and JSON beside a file of
// weights.

#include "frontends/keras/files/unpacked.h"
#include "frontends/keras/layers/layer.h"
#include "io/file.h"

namespace thaw::keras {

struct StoredModel {
  std::shared_ptr<Layer> model;  // A network, with its weights.
  Writer writer;
  std::string format;  // For people.
};

// By its contents. Even a damaged one, so that the error is about the right format.
bool is_keras_file(std::string_view bytes);

// `weights` may be empty. If not, it replaces those that the model's own file has. A folder's entries may
// link to what is `allowed`.
StoredModel read_model(const std::string& path, const std::string& weights,
                       const std::vector<std::string>& allowed);

// Makes the errors of `read` name the file.
void naming_file(const std::string& path, FunctionRef<void()> read);

}  // namespace thaw::keras
