#include "formats/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/memory_limit.h"

namespace thaw::formats {
namespace {

namespace fs = std::filesystem;

// Below this, reading is quicker than mapping.
constexpr size_t kSmallestMapping = 256 << 10;

// A tensor is copied out of a mapping in pieces, each evicted at once, so that it is never resident twice.
constexpr size_t kCopyPiece = 4 << 20;

[[noreturn]] void fail_to(std::string_view action, const std::string& path) {
  const int cause = errno;
  fail("cannot {} {}: {}", action, quote(path), std::strerror(cause));
}

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  operator int() const { return number_; }

 private:
  int number_;
};

std::string read_to_end(int file, const std::string& path, size_t expected_size) {
  std::string contents(expected_size + 1, '\0');
  size_t size = 0;
  while (true) {
    if (size == contents.size()) {
      claim_memory(2.0 * size);
      contents.resize(2 * size + 4096);
    }
    const ssize_t count = read(file, contents.data() + size, contents.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", path);
    if (count > 0) size += count;
  }
  contents.resize(size);
  return contents;
}

bool is_special(const std::string& path) {
  struct stat status;
  return stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

std::string partial_name(const std::string& path) {
  static std::atomic<int> serial;
  return fs::path(path).replace_filename(fmt::format(".thaw-{}-{}.partial", getpid(), serial++));
}

// A file with no name is reached by its descriptor. Of that, even a process that is killed leaves nothing.
constexpr std::string_view kDescriptors = "/proc/self/fd/";

// Empty where the file system has no such files, or /proc is not mounted.
std::string open_unnamed(const fs::path& folder) {
  if (access(std::string(kDescriptors).c_str(), X_OK) != 0) return "";
  const int file = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  return file < 0 ? "" : fmt::format("{}{}", kDescriptors, file);
}

void discard(const std::string& temporary) {
  if (temporary.starts_with(kDescriptors)) {
    close(std::stoi(temporary.substr(kDescriptors.size())));
  } else {
    unlink(temporary.c_str());
  }
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) fail("cannot follow the path {}: {}", quote(path.string()), error.message());
  return result;
}

bool is_under(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

Bytes::Bytes(std::string contents) {
  auto owner = std::make_shared<std::string>(std::move(contents));
  view_ = *owner;
  owner_ = std::move(owner);
}

Bytes Bytes::of_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0) fail_to("read", path);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("{} is a device, not a file", quote(path));
  const size_t size = status.st_size;
  if (!S_ISREG(status.st_mode) || size < kSmallestMapping) return Bytes(read_to_end(file, path, size));

  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (address == MAP_FAILED) fail_to("map", path);
  Bytes bytes;
  bytes.owner_ = std::shared_ptr<void>(address, [size](void* start) { munmap(start, size); });
  bytes.view_ = {static_cast<const char*>(address), size};
  bytes.mapped_ = true;
  return bytes;
}

Tensor Bytes::tensor(std::string_view part, DType dtype, Shape shape) const {
  const bool aligned = reinterpret_cast<uintptr_t>(part.data()) % size_of(dtype) == 0;
  if (mapped_ && aligned && dtype != DType::Bool) {
    return Tensor(dtype, std::move(shape), std::shared_ptr<void>(owner_, const_cast<char*>(part.data())));
  }
  Tensor copy(dtype, std::move(shape));
  if (dtype == DType::Bool) {
    std::ranges::transform(part, copy.data<bool>(), [](char byte) { return byte != 0; });
    return copy;
  }
  for (size_t start = 0; start < part.size(); start += kCopyPiece) {
    const std::string_view piece = part.substr(start, kCopyPiece);
    std::memcpy(copy.bytes() + start, piece.data(), piece.size());
    evict(piece);
  }
  return copy;
}

void Bytes::evict(std::string_view part) const {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<uintptr_t>(part.data());
  const uintptr_t start = (address + page - 1) / page * page;
  const uintptr_t end = (address + part.size()) / page * page;
  if (mapped_ && start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
}

std::string read_file(const std::string& path) {
  const Bytes bytes = Bytes::of_file(path);
  claim_memory(static_cast<double>(bytes.view().size()));
  return std::string(bytes.view());
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

std::string read_text_file(const std::string& path) {
  const Bytes bytes = Bytes::of_file(path);
  if (bytes.view().find('\0') != std::string_view::npos) {
    fail("{} is not UTF-8 text: it is UTF-16, or binary data\nsave it as UTF-8", quote(path));
  }
  return std::string(without_byte_order_mark(bytes.view()));
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::is_directory(path_, ignored)) fail("cannot write {}: it is a folder", quote(path_));
  if (is_special(path_)) fail("cannot write {}: it is not an ordinary file", quote(path_));
  // A link is written through, not replaced.
  if (fs::is_symlink(path_, ignored)) path_ = resolved(path_);

  temporary_ = open_unnamed(fs::path(path_).replace_filename("."));
  const int flags = temporary_.empty() ? O_WRONLY | O_CREAT | O_EXCL : O_WRONLY;
  if (temporary_.empty()) temporary_ = partial_name(path_);
  const Descriptor file(temporary_, flags);
  if (file < 0) fail_to("write", path_);
  struct stat replaced;
  if (stat(path_.c_str(), &replaced) == 0) fchmod(file, (replaced.st_mode & 0777) | S_IWUSR);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) discard(temporary_);
}

void AtomicFile::commit() {
  const Descriptor file(temporary_, O_WRONLY);
  if (file < 0 || fsync(file) != 0) fail_to("write", path_);
  // A link cannot replace a file, so it gets another name first.
  if (temporary_.starts_with(kDescriptors)) {
    const std::string named = partial_name(path_);
    if (linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, named.c_str(), AT_SYMLINK_FOLLOW) != 0)
      fail_to("write", path_);
    discard(std::exchange(temporary_, named));
  }
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_to("write", path_);
  temporary_.clear();
}

void write_file(const std::string& path, std::string_view contents) {
  const auto write_to = [&](const std::string& target) {
    const Descriptor file(target, O_WRONLY);
    if (file < 0) fail_to("write", path);
    while (!contents.empty()) {
      const ssize_t count = write(file, contents.data(), contents.size());
      if (count < 0 && errno != EINTR) fail_to("write", path);
      if (count > 0) contents.remove_prefix(count);
    }
  };
  if (is_special(path) || path.starts_with(kDescriptors)) return write_to(path);
  AtomicFile file(path);
  write_to(file.temporary_path());
  file.commit();
}

std::string path_inside(const std::string& folder, const std::string& path,
                        const std::vector<std::string>& allowed) {
  if (path.find('\0') != std::string::npos) fail("the file name {} holds a zero byte", quote(path));
  const fs::path root = resolved(folder.empty() ? "." : folder);
  const fs::path named = root / path;
  // Links after a missing part, as in "absent/../link", are only seen the second time.
  const fs::path target = resolved(resolved(named));
  for (const std::string& place : allowed) {
    if (is_under(target, resolved(place))) return target;
  }
  if (is_special(target)) fail("the model asks for {}, which is not an ordinary file", quote(path));
  if (is_under(target, root)) return target;

  // A hub's cache holds REPOSITORY/snapshots/REVISION/..., whose files are links into REPOSITORY/blobs.
  if (is_under(resolved(named.parent_path()), root)) {
    for (fs::path above = root.parent_path(); above.has_relative_path(); above = above.parent_path()) {
      if (above.filename() == "snapshots" && target.parent_path() == above.parent_path() / "blobs") {
        return resolved(named.parent_path()) / named.filename();
      }
    }
  }
  fail(
      "the model asks for the file {}, which {} outside its folder {}\n"
      "put the file itself in that folder or, if the model may read it, add --allow-path",
      quote(path), target == named ? "is" : "leads to " + quote(target.string()) + ",", quote(root.string()));
}

}  // namespace thaw::formats
