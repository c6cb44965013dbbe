#include "frontends/common/own_files.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "io/overwrite_guard.h"

namespace thaw::frontend {

namespace fs = std::filesystem;

OwnFiles::OwnFiles(const std::string& folder, const std::vector<std::string>& allowed)
    : folder_(io::resolved(folder)) {
  for (const std::string& path : allowed) io::note_input(allowed_.emplace_back(io::resolved(path)));
}

void OwnFiles::add(const std::string& path) {
  for (const std::string& file : io::files_at(fs::absolute(path))) {
    io::note_input(file);
    if (const std::optional<io::FileStamp> stamp = io::stamp_of(file)) stamps_.emplace(file, *stamp);
  }
}

std::string OwnFiles::add_part(const std::string& name) {
  std::string path = io::path_inside(folder_, name, allowed_);
  add(path);
  return path;
}

std::string OwnFiles::add_asset(const std::string& name) {
  if (assets_.empty()) {
    assets_ = fs::path(folder_) / "assets";
    if (std::error_code absent; !fs::is_symlink(assets_, absent)) add(assets_);
  }
  std::string path = admit(fs::path("assets") / name);
  add(path);
  return path;
}

std::string OwnFiles::read(const std::string& name) const {
  const std::string path = admit(name);
  std::string contents = io::read_file(path);
  const auto known = stamps_.find(path);
  if (known == stamps_.end() ? io::is_under(path, assets_) : known->second != io::stamp_of(path))
    io::fail_as_changed(path);
  return contents;
}

void OwnFiles::expect_unchanged() const {
  for (const auto& [path, stamp] : stamps_) {
    if (stamp != io::stamp_of(path)) io::fail_as_changed(path);
  }
}

std::string OwnFiles::admit(const std::string& name) const {
  std::string path = io::path_inside(folder_, name, allowed_);
  const auto holds_it = [&](const std::string& place) { return io::is_under(path, place); };
  if (!holds_it(assets_) && std::ranges::none_of(allowed_, holds_it)) {
    fail(
        "the model asks for the file {}, which is not one of its assets\nif it may read that, add "
        "--allow-path",
        quote(path));
  }
  return path;
}

}  // namespace thaw::frontend
