#pragma once

// From the path that a user gives to the files that it means.

#include <string>
#include <vector>

#include "frontends/tensorflow/files/model_file.h"

namespace thaw::tf {

// The surroundings of a path that the user gave. That path is trusted, wherever it leads. The files that are
// found from it are not.
class Vicinity {
 public:
  Vicinity(const std::string& named, std::vector<std::string> allowed);

  // Throws if the file leads elsewhere.
  void admit(const std::string& file) const;

 private:
  std::string folder_;
  std::vector<std::string> allowed_;
};

struct ModelPaths {
  std::string graph;       // A file.
  std::string checkpoint;  // A prefix, or empty if the graph's own place is to decide.
};

ModelPaths locate(const ModelLocation& location);

bool is_file(const std::string& path);

// The files of weights that have this prefix.
std::vector<std::string> weight_files(const std::string& prefix);
bool has_weights(const std::string& prefix);

// "STEM-00001-of-00004".
std::string shard_name(const std::string& stem, int64_t index, int64_t count);

// The existing files with such names, sorted.
std::vector<std::string> shard_files(const std::string& stem);

}  // namespace thaw::tf
