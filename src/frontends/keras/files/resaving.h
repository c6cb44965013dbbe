#pragma once

// Saving a model's files again with other weights. Every other byte stays as it was.

#include "frontends/keras/files/model_files.h"

namespace thaw::keras {

using NewWeights = std::map<const std::byte*, Tensor>;  // By the storage of the old ones.

class ResavableModel {
 public:
  // As read_model(). It keeps a copy of the files, which may change before the weights are ready.
  ResavableModel(const std::string& path, const std::string& weights,
                 const std::vector<std::string>& allowed);

  const StoredModel& model() const { return model_; }

  // Under their own names. A folder becomes an archive.
  void write(const std::string& folder, const NewWeights& weights) const;

 private:
  struct File {
    std::string name;
    bool is_archive = false;
    std::vector<std::pair<std::string, std::string>> parts;  // An archive's entries, or else the one whole.
  };

  static File copy_of(const std::string& path);
  static File copy_of(const UnpackedArchive& archive, const std::vector<std::string>& allowed);
  std::string with_weights(std::string hdf5, const NewWeights& weights) const;

  std::vector<File> files_;  // The last has the weights.
  StoredModel model_;
};

}  // namespace thaw::keras
