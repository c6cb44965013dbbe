#include "io/atomic_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"

namespace thaw::io {
namespace {

constexpr uint64_t kMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which headers before Linux 5.8 lack.

namespace fs = std::filesystem;

bool is_mount_point(const fs::path& folder) {
  struct statx own, parent;
  if (statx(AT_FDCWD, folder.c_str(), 0, 0, &own) != 0) return false;
  if (own.stx_attributes_mask & kMountRoot) return own.stx_attributes & kMountRoot;
  return statx(AT_FDCWD, folder.parent_path().c_str(), 0, 0, &parent) == 0 &&
         (own.stx_dev_major != parent.stx_dev_major || own.stx_dev_minor != parent.stx_dev_minor);
}

// A rename cannot replace a mount point, and would leave the user's shell in a folder that is gone.
void expect_renamable(const fs::path& folder, const std::string& name) {
  std::error_code absent;
  const bool is_current = fs::equivalent(folder, ".", absent);
  if (is_current || is_mount_point(folder)) {
    fail("{} is {}, which cannot be replaced\nname a new folder inside it", quote(name),
         is_current ? "the working directory" : "a mount point");
  }
}

}  // namespace

AtomicFolder::AtomicFolder(const std::string& path, Replaceable is_replaceable, Refuse when)
    : is_replaceable_(is_replaceable) {
  if (path.empty()) fail("a folder's name cannot be empty");
  std::error_code error, ignored;
  path_ = (fs::weakly_canonical(fs::absolute(path), error) / "").parent_path();
  expect_renamable(path_, path);
  const bool is_free =
      !fs::exists(path_, ignored) || (fs::is_directory(path_, ignored) && fs::is_empty(path_, ignored));
  if (when == Refuse::AtOnce && !is_free && !holds_replaceable())
    fail("{} exists already\nname a new or empty folder", quote(path));
  // Another process may be at work, or an interrupted one may have left its folder.
  for (int attempt = 0; !error; ++attempt) {
    temporary_ = fmt::format("{}.partial-{}", path_, attempt);
    if (!fs::create_directories(temporary_, error)) continue;
    if (const fs::file_status replaced = fs::status(path_, ignored); fs::exists(replaced))
      fs::permissions(temporary_, replaced.permissions() | fs::perms::owner_all, ignored);
    return;
  }
  fail("cannot make the folder {}: {}", quote(path), error.message());
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove_all(temporary_, ignored);
}

bool AtomicFolder::holds_replaceable() const { return is_replaceable_ && is_replaceable_(path_); }

void AtomicFolder::commit() {
  const auto move = [](const std::string& from, const std::string& to, unsigned flags = 0) {
    return renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0;
  };
  const std::string filled = std::exchange(temporary_, "");
  const auto expect = [&](bool is_done) {
    if (is_done) return;
    const int cause = errno;
    fail("cannot make the folder {}: {}\nits contents are kept in {}", quote(path_), std::strerror(cause),
         quote(filled));
  };
  // What is replaced becomes the temporary folder, which the destructor removes.
  if (!holds_replaceable()) {
    expect(move(filled, path_));
  } else if (move(filled, path_, RENAME_EXCHANGE)) {
    temporary_ = filled;
  } else {
    // NFS cannot exchange. Whatever happens between these steps, both folders are whole under some name.
    expect(move(path_, filled + "-old"));
    expect(move(filled, path_));
    temporary_ = filled + "-old";
  }
}

}  // namespace thaw::io
