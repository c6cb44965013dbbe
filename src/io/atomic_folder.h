#pragma once

// Writing a folder safely.

#include <string>

namespace thaw::io {

// A folder that appears under its name whole or not at all: fill temporary_path(), then commit().
class AtomicFolder {
 public:
  // Says whether a folder that is not empty may be replaced.
  using Replaceable = bool (*)(const std::string& folder);

  // When to throw if `path` holds anything that may not be replaced. Work that is done already should be
  // written first, since commit() keeps it.
  enum class Refuse { AtOnce, AtCommit };

  // An existing folder passes its mode on.
  explicit AtomicFolder(const std::string& path, Replaceable is_replaceable = nullptr,
                        Refuse when = Refuse::AtOnce);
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

}  // namespace thaw::io
