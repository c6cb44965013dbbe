#include "backends/cuda/disk_cache.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"

namespace thaw::cuda {
namespace {

size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

DiskCache::DiskCache(const std::string& edition) : edition_(hash_of(edition)) {
  // Entries are code, so never look for them in the working folder.
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (home && *home == '/') folder_ = fmt::format("{}/.cache/thaw/cuda", home);
  if (cache && *cache == '/') folder_ = fmt::format("{}/thaw/cuda", cache);
}

std::string DiskCache::path_of(const std::string& key) const {
  return fmt::format("{}/{:016x}", folder_, hash_of(key) ^ edition_);
}

std::string DiskCache::heading_of(const std::string& key, std::string_view value) const {
  return fmt::format("version 1 {:016x} {:016x}\n{}\n", edition_, hash_of(value), key);
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
  if (folder_.empty()) return {};
  std::ifstream file(path_of(key), std::ios::binary);
  const std::string entry(std::istreambuf_iterator<char>(file), {});
  std::string value = entry.substr(std::min(heading_of(key, "").size(), entry.size()));
  return entry.starts_with(heading_of(key, value)) ? std::optional(std::move(value)) : std::nullopt;
}

void DiskCache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  const std::string path = path_of(key), temporary = fmt::format("{}.{}", path, gettid());
  std::ofstream(temporary, std::ios::binary) << heading_of(key, value) << value;
  std::filesystem::rename(temporary, path, ignored);
}

}  // namespace thaw::cuda
