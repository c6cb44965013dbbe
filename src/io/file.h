#pragma once

// Reading and writing files, and following paths.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::io {

// Tells a file from others, and from itself after a change.
struct FileStamp {
  using Identity = std::pair<uint64_t, uint64_t>;  // Device and inode.

  Identity identity;
  int64_t size;
  int64_t written_at;  // In nanoseconds. A copy may set it back.
  int64_t changed_at;  // This moves with any write, but also with a rename.

  bool operator==(const FileStamp&) const = default;
};

// Empty unless the path leads to an ordinary file.
std::optional<FileStamp> stamp_of(const std::string& path);

[[noreturn]] void fail_as_changed(const std::string& path);

// Read-only bytes that copies share: a file's, or a string's. A large file is mapped, and may be rewritten or
// cut short at any time. So look at its view() only while opening it, and later take a copy() or a tensor().
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string contents);

  // Pipes are read too.
  static Bytes of_file(const std::string& path);

  std::string_view view() const { return view_; }

  bool is_mapped() const { return mapping_ != nullptr; }

  // `part` of view(), safe from whatever happens to the file afterwards.
  Bytes copy(std::string_view part) const;

  // Likewise, the tensor whose row-major elements are `part`, which must be of the right length.
  Tensor tensor(std::string_view part, DType dtype, Shape shape) const;

  // Throws if the file may hold other bytes than when it was opened. Check after reading.
  void expect_unchanged() const;

  // Lets the system take back the memory under `part`, which stays readable.
  void evict(std::string_view part) const;

 private:
  struct Mapping;

  void read(std::string_view part, void* target) const;

  std::shared_ptr<const Mapping> mapping_;
  std::shared_ptr<const std::string> string_;
  std::string_view view_;
};

std::string read_file(const std::string& path);

std::string_view without_byte_order_mark(std::string_view text);

// Without spaces, tabs and line ends around it.
inline std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

// Throws for UTF-16 and other binary data.
void expect_text(std::string_view bytes, const std::string& path);

// A UTF-8 file's text, without a byte order mark.
std::string read_text_file(const std::string& path);

// A file that appears under its name whole or not at all: write to temporary_path(), then commit().
class AtomicFile {
 public:
  // Throws at once if the folder is missing or not writable, or the file is one of a command's inputs.
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& temporary_path() const { return temporary_; }
  void commit();

 private:
  std::string path_;
  std::string temporary_;
};

// Atomically. A device or a pipe, such as /dev/stdout, is written to directly.
void write_file(const std::string& path, std::string_view contents);

// The path itself or, for a folder, all that is in it at any depth but folders. Links in it are not followed.
std::vector<std::string> files_at(const std::string& path);

// Absolute, and with links followed as far as the path exists.
std::string resolved(const std::string& path);

// By their spelling alone. A path is under itself.
bool is_under(const std::string& path, const std::string& folder);

// The absolute form of `path`, which is relative to `folder` or absolute, and need not exist. Throws if it
// leads out of `folder` and of all that is `allowed`, by ".." or by a link, or to a pipe or a device. A
// snapshot in a model hub's cache may link into its blobs/.
std::string path_inside(const std::string& folder, const std::string& path,
                        const std::vector<std::string>& allowed = {});

}  // namespace thaw::io
