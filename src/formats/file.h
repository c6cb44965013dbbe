#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::formats {

// Read-only bytes that copies share: a file's, or a string's. Large files are mapped, so they must not be
// rewritten in place while in use; replacing one by a rename is safe.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string contents);

  // Pipes are read too.
  static Bytes of_file(const std::string& path);

  std::string_view view() const { return view_; }

  // The tensor whose row-major elements are `part` of view(), which must be of the right length. It shares
  // a mapped file's pages if they are aligned for the type, and is a copy otherwise.
  Tensor tensor(std::string_view part, DType dtype, Shape shape) const;

  // Lets the system take back the memory under `part`, which stays readable.
  void evict(std::string_view part) const;

 private:
  std::shared_ptr<void> owner_;
  std::string_view view_;
  bool mapped_ = false;
};

std::string read_file(const std::string& path);

std::string_view without_byte_order_mark(std::string_view text);

// A UTF-8 file's text, without a byte order mark. Throws for UTF-16 and other binary data.
std::string read_text_file(const std::string& path);

// A file that appears under its name whole or not at all: write to temporary_path(), then commit().
class AtomicFile {
 public:
  // Throws at once if the folder is missing or not writable.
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

// The absolute form of `path`, which is relative to `folder` or absolute, and need not exist. Throws if it
// leads out of `folder` and of all that is `allowed`, by ".." or by a link, or to a pipe or a device. A
// snapshot in a model hub's cache may link into its blobs/.
std::string path_inside(const std::string& folder, const std::string& path,
                        const std::vector<std::string>& allowed = {});

}  // namespace thaw::formats
