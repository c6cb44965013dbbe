#pragma once

// An archive's entries in a folder, as Keras 3 saves them with zipped=False, and as model hubs hold them.

#include <optional>
#include <string>
#include <vector>

namespace thaw::keras {

inline constexpr std::string_view kArchivedConfig = "config.json", kArchivedMetadata = "metadata.json",
                                  kArchivedWeights = "model.weights.h5", kArchivedAssets = "assets/";

struct UnpackedArchive {
  // `path` is the folder or its config.json.
  static std::optional<UnpackedArchive> at(const std::string& path);

  // Throws if it leads out of the folder and of what is `allowed`.
  std::string path_of(std::string_view entry, const std::vector<std::string>& allowed) const;

  std::string folder;                // Resolved.
  std::vector<std::string> entries;  // The config comes first.
};

}  // namespace thaw::keras
