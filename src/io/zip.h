#pragma once

// Reading and writing zip archives.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "io/file.h"

namespace thaw::io {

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

  // Instead, fills `part` with the entry's next bytes. The last of them bring a check of all.
  void read(std::span<char> part);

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

// Without compression. The archive appears whole or not at all.
class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path);

  // An entry that holds the pieces, one after another.
  void add(const std::string& name, std::initializer_list<std::string_view> pieces);

  // The same, a piece at a time.
  void begin(const std::string& name, uint64_t size);
  void write(std::string_view piece);

  void commit();

 private:
  void expect(bool has_worked) const;

  std::string path_;
  AtomicFile file_;
  std::unique_ptr<void, int (*)(void*)> archive_;
};

}  // namespace thaw::io
