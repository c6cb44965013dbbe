#pragma once

// A model's base path, and the numbered folders in it.

#include <cstdint>
#include <map>
#include <string>

namespace thaw::serve {

// By version, the highest first. Throws if the folder cannot be read.
using VersionFolders = std::map<int64_t, std::string, std::greater<>>;
VersionFolders version_folders_in(const std::string& base_path);

// Whether it is a folder with versions in it, and not a model's own.
bool is_base_path(const std::string& path);

// What to load: the folder, or the one Keras or TFLite file in it.
std::string model_in(const std::string& folder);

// Of the model's files in a folder. Nothing marks a copy as finished, but one that is in progress keeps
// changing this.
struct Fingerprint {
  Fingerprint() = default;
  explicit Fingerprint(const std::string& folder);

  bool operator==(const Fingerprint& other) const { return files == other.files; }

  std::map<std::string, std::pair<int64_t, int64_t>> files;  // Their sizes, and when they were written.
  double idle_seconds = 0;                                   // Since any of them was touched.
};

}  // namespace thaw::serve
