#include "frontends/keras/files/unpacked.h"

#include <filesystem>

#include "io/file.h"

namespace thaw::keras {

namespace fs = std::filesystem;

std::optional<UnpackedArchive> UnpackedArchive::at(const std::string& path) {
  if (path.empty()) return {};
  const fs::path given = path, folder = given.filename() == kArchivedConfig ? given.parent_path() : given;
  UnpackedArchive archive;
  for (const std::string_view entry : {kArchivedConfig, kArchivedMetadata, kArchivedWeights}) {
    if (!io::stamp_of(folder / entry)) return {};
    archive.entries.emplace_back(entry);
  }
  archive.folder = io::resolved(folder / ".");
  if (std::error_code ignored; fs::is_directory(folder / kArchivedAssets, ignored)) {
    for (const std::string& asset : io::files_at(fs::path(archive.folder) / kArchivedAssets))
      archive.entries.push_back(fs::path(asset).lexically_relative(archive.folder));
  }
  return archive;
}

std::string UnpackedArchive::path_of(std::string_view entry, const std::vector<std::string>& allowed) const {
  return io::path_inside(folder, std::string(entry), allowed);
}

}  // namespace thaw::keras
