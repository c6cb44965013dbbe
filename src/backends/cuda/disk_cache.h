#pragma once

// Compiled kernels and tuning results that outlast the process.

#include <optional>
#include <string>

namespace thaw::cuda {

// What is slow to work out, kept in $XDG_CACHE_HOME/thaw/cuda or ~/.cache/thaw/cuda. An entry that is
// damaged, from another release, or cannot be written is merely missing. Processes may share the folder.
class DiskCache {
 public:
  // Only entries that were stored with the same `edition` are seen.
  explicit DiskCache(const std::string& edition);

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& value) const;

 private:
  std::string path_of(const std::string& key) const;
  std::string heading_of(const std::string& key, std::string_view value) const;

  std::string folder_;
  size_t edition_;
};

}  // namespace thaw::cuda
