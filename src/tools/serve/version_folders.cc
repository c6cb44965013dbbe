#include "tools/serve/version_folders.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <filesystem>

#include "io/file.h"
#include "tools/serve/status.h"

namespace thaw::serve {

namespace {

namespace fs = std::filesystem;

bool matches_any(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(
      patterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), FNM_PERIOD) == 0; });
}

bool is_whole_model(const std::string& name) {
  return matches_any(name, {"*.tflite", "*.keras", "*.h5", "*.hdf5"});
}

// A note or a log beside a model must not have it loaded again.
bool may_belong_to_model(const std::string& name) {
  return is_whole_model(name) ||
         matches_any(name, {"*.pb", "*.pbtxt", "*.meta", "*.index", "*.ckpt", "*[0-9]-of-[0-9]*",
                            "checkpoint", "model.json", "*.bin", "*shard[0-9]*"});
}

}  // namespace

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
    if (is_whole_model(name)) files.push_back(file);
  }
  return files.size() == 1 ? files[0].string() : folder;
}

Fingerprint::Fingerprint(const std::string& folder) {
  int64_t latest = 0;
  std::error_code gone;
  const auto add = [&](const fs::path& path) {
    const std::optional<io::FileStamp> stamp = io::stamp_of(path);
    if (!stamp || path.filename().string().starts_with('.')) return;
    // Some builds give every file one time, so a link that has been moved may show in nothing else.
    files[fs::canonical(path, gone)] = {stamp->size, stamp->written_at};
    latest = std::max(latest, stamp->changed_at);
  };
  add(folder);
  for (fs::directory_iterator entry(folder, gone); !gone && entry != end(entry); entry.increment(gone)) {
    if (may_belong_to_model(entry->path().filename())) add(entry->path());
  }
  for (const char* part : {"/variables", "/assets", "/assets.extra"}) {
    for (fs::recursive_directory_iterator entry(folder + part, gone); !gone && entry != end(entry);
         entry.increment(gone))
      add(entry->path());
  }
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  idle_seconds = std::chrono::duration<double>(now - std::chrono::nanoseconds(latest)).count();
}

}  // namespace thaw::serve
