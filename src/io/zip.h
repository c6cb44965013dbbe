#pragma once

// Reading zip archives.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "io/file.h"

namespace thaw::io {

inline constexpr size_t kLongestZipCall = 1 << 30;  // minizip counts in ints.

// Goes through the entries. Its errors name the archive.
class ZipReader {
 public:
  // `file` is what `path` holds.
  ZipReader(std::string path, Bytes file);

  // Moves to the next entry, or to the first. False at the end.
  bool next();

  const std::string& name() const { return name_; }
  uint64_t unpacked_size() const { return unpacked_size_; }

  Bytes unpack();

  // Of an entry that is not compressed, its part of the file, which saves a copy.
  std::optional<std::string_view> in_place();

 private:
  std::string path_;
  Bytes file_;
  std::unique_ptr<void, int (*)(void*)> archive_;
  bool has_started_ = false;
  std::string name_;
  uint64_t unpacked_size_ = 0;
  uint64_t checksum_ = 0;
  bool is_stored_ = false;
};

}  // namespace thaw::io
