#include "tools/serve/version_folders.h"

#include <charconv>
#include <chrono>
#include <filesystem>

#include "io/file.h"
#include "tools/serve/status.h"

namespace thaw::serve {

namespace fs = std::filesystem;

VersionFolders version_folders_in(const std::string& base_path) {
  VersionFolders folders;
  std::error_code error;
  for (fs::directory_iterator entry(base_path, error); !error && entry != end(entry);
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    int64_t version = -1;
    const auto [last, failure] = std::from_chars(name.data(), name.data() + name.size(), version);
    if (failure == std::errc() && last == name.data() + name.size() && version >= 0)
      folders[version] = entry->path();
  }
  if (error) refuse(Code::NotFound, "cannot read the base path {}: {}", quote(base_path), error.message());
  return folders;
}

bool is_base_path(const std::string& path) {
  std::error_code unreadable;
  if (!fs::is_directory(path, unreadable) || io::stamp_of(path + "/saved_model.pb")) return false;
  return std::ranges::any_of(version_folders_in(path),
                             [&](const auto& child) { return fs::is_directory(child.second, unreadable); });
}

std::string model_in(const std::string& folder) {
  std::vector<fs::path> files;
  std::error_code not_a_folder;
  for (const fs::path& file : fs::directory_iterator(folder, not_a_folder)) {
    const std::string name = file.filename();
    if (name.starts_with("saved_model.") || name == "model.json") return folder;
    if (!name.starts_with('.') && (name.ends_with(".tflite") || name.ends_with(".keras") ||
                                   name.ends_with(".h5") || name.ends_with(".hdf5")))
      files.push_back(file);
  }
  return files.size() == 1 ? files[0].string() : folder;
}

Fingerprint::Fingerprint(const std::string& folder) {
  int64_t latest = 0;
  const auto add = [&](const std::string& path) {
    const std::optional<io::FileStamp> stamp = io::stamp_of(path);
    if (!stamp) return;
    files[path] = {stamp->size, stamp->written_at};
    latest = std::max(latest, stamp->changed_at);
  };
  add(folder);
  std::error_code gone;
  for (fs::recursive_directory_iterator entry(folder, gone); !gone && entry != end(entry);
       entry.increment(gone))
    add(entry->path());
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  idle_seconds = std::chrono::duration<double>(now - std::chrono::nanoseconds(latest)).count();
}

}  // namespace thaw::serve
