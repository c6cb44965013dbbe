#include "frontends/tensorflow/files/saved_model_folder.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "frontends/tensorflow/files/locate.h"
#include "frontends/tensorflow/files/sorted_table.h"
#include "io/atomic_folder.h"
#include "io/checksum.h"
#include "io/file.h"

namespace thaw::tf {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSealName = ".thaw-seal";

// Not through Bytes, which would take the file for one of the command's inputs.
uint32_t checksum_of(const std::string& path) {
  io::Checksum checksum;
  if (!is_file(path)) return checksum.masked();
  std::string piece(1 << 20, '\0');
  for (std::ifstream file(path); file.read(piece.data(), std::ssize(piece)).gcount() > 0;)
    checksum.add(std::string_view(piece).substr(0, file.gcount()));
  return checksum.masked();
}

std::string seal_for(const std::string& folder) {
  std::vector<std::string> files = io::files_at(folder);
  std::ranges::sort(files);
  std::string seal = "version 1\n";
  for (const std::string& file : files) {
    const std::string name = fs::path(file).lexically_relative(folder);
    if (name != kSealName) seal += fmt::format("{:08x} {}\n", checksum_of(file), name);
  }
  return seal;
}

}  // namespace

void seal_saved_model(const std::string& folder) {
  io::write_file(fs::path(folder) / kSealName, seal_for(folder));
}

bool is_sealed_saved_model(const std::string& folder) {
  const std::string seal = fs::path(folder) / kSealName;
  return is_file(seal) && io::Checksum().add(seal_for(folder)).masked() == checksum_of(seal);
}

void check_saved_model_folder(const std::string& folder) {
  const io::AtomicFolder trial(folder, is_sealed_saved_model);
}

}  // namespace thaw::tf
