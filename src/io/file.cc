#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/memory_limit.h"
#include "io/overwrite_guard.h"

namespace thaw::io {
namespace {

namespace fs = std::filesystem;

// Below this, reading is quicker than mapping.
constexpr size_t kSmallestMapping = 256 << 10;

[[noreturn]] void fail_to(std::string_view action, const std::string& path) {
  const int cause = errno;
  fail("cannot {} {}: {}", action, quote(path), std::strerror(cause));
}

}  // namespace

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags) : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  operator int() const { return number_; }

 private:
  int number_;
};

struct InputFile {
  explicit InputFile(const std::string& name) : path(name), descriptor(name, O_RDONLY) {
    if (descriptor < 0 || fstat(descriptor, &status) != 0) fail_to("read", path);
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("{} is a device, not a file", quote(path));
    note_input(path);
  }

  std::string path;
  Descriptor descriptor;
  struct stat status;
};

namespace {

FileStamp stamp_from(const struct stat& status) {
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec);
  };
  return {{status.st_dev, status.st_ino},
          status.st_size,
          nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

std::string read_to_end(const InputFile& file) {
  const size_t expected_size = file.status.st_size;
  claim_memory(static_cast<double>(expected_size));
  std::string contents(expected_size + 1, '\0');
  size_t size = 0;
  while (true) {
    if (size == contents.size()) {
      claim_memory(2.0 * size);
      contents.resize(2 * size + 4096);
    }
    const ssize_t count = read(file.descriptor, contents.data() + size, contents.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_to("read", file.path);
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

}  // namespace

std::optional<FileStamp> stamp_of(const std::string& path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return stamp_from(status);
}

void fail_as_changed(const std::string& path) {
  fail("{} has changed since it was loaded\nload it again", quote(path));
}

struct Bytes::Mapping {
  explicit Mapping(InputFile opened)
      : file(std::move(opened)),
        start(static_cast<char*>(
            mmap(nullptr, file.status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor, 0))) {
    if (start == MAP_FAILED) fail_to("map", file.path);
  }
  ~Mapping() { munmap(start, file.status.st_size); }

  InputFile file;
  char* start;
};

Bytes::Bytes(std::string contents)
    : string_(std::make_shared<std::string>(std::move(contents))), view_(*string_) {}

Bytes Bytes::of_file(const std::string& path) {
  InputFile file(path);
  const size_t size = file.status.st_size;
  if (!S_ISREG(file.status.st_mode) || size < kSmallestMapping) return Bytes(read_to_end(file));
  Bytes bytes;
  bytes.mapping_ = std::make_shared<Mapping>(std::move(file));
  bytes.view_ = {bytes.mapping_->start, size};
  return bytes;
}

// Not through the mapping, where a page that the file no longer has would end the process with SIGBUS.
void Bytes::read(std::string_view part, void* target) const {
  auto* next = static_cast<char*>(target);
  if (!mapping_) part.remove_prefix(part.copy(next, part.size()));
  while (!part.empty()) {
    const ssize_t count = pread(mapping_->file.descriptor, next, part.size(), part.data() - mapping_->start);
    if (count == 0) fail_as_changed(mapping_->file.path);
    if (count < 0 && errno != EINTR) fail_to("read", mapping_->file.path);
    if (count < 0) continue;
    next += count;
    part.remove_prefix(count);
  }
}

Bytes Bytes::copy(std::string_view part) const {
  if (!mapping_) {
    Bytes shared = *this;
    shared.view_ = part;
    return shared;
  }
  claim_memory(static_cast<double>(part.size()));
  std::string contents(part.size(), '\0');
  read(part, contents.data());
  return Bytes(std::move(contents));
}

Tensor Bytes::tensor(std::string_view part, DType dtype, Shape shape) const {
  Tensor tensor(dtype, std::move(shape));
  read(part, tensor.bytes());
  if (dtype == DType::Bool) {
    for (std::byte& value : std::span(tensor.bytes(), part.size())) value = std::byte{value != std::byte{0}};
  }
  return tensor;
}

void Bytes::expect_unchanged() const {
  if (!mapping_) return;
  const InputFile& file = mapping_->file;
  struct stat status;
  if (fstat(file.descriptor, &status) != 0) fail_to("read", file.path);
  // To be removed, or replaced by a rename, leaves an open file's bytes as they are.
  if (status.st_nlink < file.status.st_nlink) status.st_ctim = file.status.st_ctim;
  if (stamp_from(status) != stamp_from(file.status)) fail_as_changed(file.path);
}

void Bytes::evict(std::string_view part) const {
  static const uintptr_t page = sysconf(_SC_PAGESIZE);
  const auto address = reinterpret_cast<uintptr_t>(part.data());
  const uintptr_t start = (address + page - 1) / page * page;
  const uintptr_t end = (address + part.size()) / page * page;
  if (mapping_ && start < end) madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
}

std::string read_file(const std::string& path) { return read_to_end(InputFile(path)); }

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

void expect_text(std::string_view bytes, const std::string& path) {
  if (bytes.find('\0') != std::string_view::npos)
    fail("{} is not UTF-8 text: it is UTF-16, or binary data\nsave it as UTF-8", quote(path));
}

std::string read_text_file(const std::string& path) {
  const Bytes bytes = Bytes::of_file(path);
  expect_text(bytes.view(), path);
  return std::string(without_byte_order_mark(bytes.view()));
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::is_directory(path_, ignored)) fail("cannot write {}: it is a folder", quote(path_));
  if (is_special(path_)) fail("cannot write {}: it is not an ordinary file", quote(path_));
  expect_no_input(path_);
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

std::vector<std::string> files_at(const std::string& path) {
  std::error_code error, ignored;
  if (!fs::is_directory(path, ignored)) return {path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(path, fs::directory_options::skip_permission_denied, error);
       !error && entry != end(entry); entry.increment(error)) {
    if (!fs::is_directory(entry->symlink_status(ignored))) files.push_back(entry->path());
  }
  return files;
}

std::string resolved(const std::string& path) {
  std::error_code error;
  const fs::path result = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) fail("cannot follow the path {}: {}", quote(path), error.message());
  return result;
}

bool is_under(const std::string& path, const std::string& folder) {
  const fs::path relative = fs::path(path).lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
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
        return fs::path(resolved(named.parent_path())) / named.filename();
      }
    }
  }
  fail(
      "the model asks for the file {}, which {} outside its folder {}\n"
      "replace any link by the file itself or, if the model may read it, add --allow-path",
      quote(path), target == named ? "is" : "leads to " + quote(target.string()) + ",", quote(root.string()));
}

}  // namespace thaw::io
