#pragma once

#include <string>

namespace thaw::formats {

// A folder that appears under its name whole or not at all: fill temporary_path(), then commit().
class AtomicFolder {
 public:
  // Says whether a folder that is not empty may be replaced.
  using Replaceable = bool (*)(const std::string& folder);

  // Throws at once if `path` holds anything that may not be replaced. An existing folder passes its mode on.
  explicit AtomicFolder(const std::string& path, Replaceable is_replaceable = nullptr);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  const std::string& temporary_path() const { return temporary_; }

  // If it throws, the filled folder is kept, and the message says where.
  void commit();

 private:
  bool holds_replaceable() const;

  std::string path_;
  Replaceable is_replaceable_;
  std::string temporary_;
};

}  // namespace thaw::formats
