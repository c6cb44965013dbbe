#include "formats/atomic_folder.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

#include "base/error.h"

namespace thaw::formats {

namespace fs = std::filesystem;

AtomicFolder::AtomicFolder(const std::string& path, Replaceable is_replaceable)
    : is_replaceable_(is_replaceable) {
  if (path.empty()) fail("a folder's name cannot be empty");
  std::error_code error, ignored;
  path_ = (fs::weakly_canonical(fs::absolute(path), error) / "").parent_path();
  const bool is_free =
      !fs::exists(path_, ignored) || (fs::is_directory(path_, ignored) && fs::is_empty(path_, ignored));
  if (!is_free && !holds_replaceable()) fail("{} exists already\nname a new or empty folder", quote(path));
  // Another process may be at work, or an interrupted one may have left its folder.
  for (int attempt = 0; !error; ++attempt) {
    temporary_ = fmt::format("{}.partial-{}", path_, attempt);
    if (fs::create_directories(temporary_, error)) return;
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
  const auto expect = [&](bool is_done) {
    if (!is_done) fail("cannot make the folder {}: {}", quote(path_), std::strerror(errno));
  };
  if (!holds_replaceable()) {
    expect(move(temporary_, path_));
    temporary_.clear();
  } else if (!move(temporary_, path_, RENAME_EXCHANGE)) {
    // NFS cannot exchange. Whatever happens between these steps, both folders are whole under some name.
    const std::string old = temporary_ + "-old";
    expect(move(path_, old));
    const std::string filled = std::exchange(temporary_, "");
    expect(move(filled, path_));
    temporary_ = old;
  }
}

}  // namespace thaw::formats
