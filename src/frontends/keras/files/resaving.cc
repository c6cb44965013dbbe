#include "frontends/keras/files/resaving.h"

#include <filesystem>

#include "base/convert.h"
#include "base/error.h"
#include "frontends/keras/files/weights.h"
#include "io/overwrite_guard.h"
#include "io/zip.h"

namespace thaw::keras {

ResavableModel::ResavableModel(const std::string& path, const std::string& weights,
                               const std::vector<std::string>& allowed) {
  const std::optional<UnpackedArchive> unpacked = UnpackedArchive::at(path);
  const std::string own_weights = unpacked ? unpacked->path_of(kArchivedWeights, allowed) : path;
  const auto stamps = [&] { return std::pair(io::stamp_of(own_weights), io::stamp_of(weights)); };
  const auto before = stamps();
  model_ = read_model(path, weights, allowed);
  files_.push_back(unpacked ? copy_of(*unpacked, allowed) : copy_of(path));
  if (!weights.empty()) files_.push_back(copy_of(weights));
  if (files_.size() == 2 && files_[0].name == files_[1].name) files_[1].name.insert(0, "weights-");
  if (stamps() != before) io::fail_as_changed(path);
}

ResavableModel::File ResavableModel::copy_of(const std::string& path) {
  io::note_input(path);
  const io::Bytes bytes = io::Bytes::of_file(path);
  File file{std::filesystem::path(path).filename(), bytes.view().starts_with("PK")};
  if (!file.is_archive) {
    file.parts.emplace_back("", bytes.view());
    return file;
  }
  for (io::ZipReader archive(path, bytes); archive.next();)
    file.parts.emplace_back(archive.name(), archive.unpack().view());
  return file;
}

ResavableModel::File ResavableModel::copy_of(const UnpackedArchive& archive,
                                             const std::vector<std::string>& allowed) {
  File file{std::filesystem::path(archive.folder).filename().replace_extension(".keras"),
            /*is_archive=*/true};
  for (const std::string& name : archive.entries) {
    const std::string path = archive.path_of(name, allowed);
    io::note_input(path);
    file.parts.emplace_back(name, io::read_file(path));
  }
  return file;
}

std::string ResavableModel::with_weights(std::string hdf5, const NewWeights& weights) const {
  for_each_weight(*model_.model, [&](const Layer&, const Weight& weight) {
    const auto found = weights.find(weight.value.bytes());
    if (found == weights.end()) return;
    const Tensor value = convert(found->second, weight.value.dtype());
    for (const size_t place : weight.places)
      hdf5.replace(place, weight.value.byte_size(), reinterpret_cast<const char*>(value.bytes()),
                   value.byte_size());
  });
  return hdf5;
}

void ResavableModel::write(const std::string& folder, const NewWeights& weights) const {
  for (const File& file : files_) {
    const std::string path = folder + "/" + file.name;
    std::optional<io::ZipWriter> archive;
    if (file.is_archive) archive.emplace(path);
    for (const auto& [name, contents] : file.parts) {
      const bool has_weights = &file == &files_.back() && (!file.is_archive || name == kArchivedWeights);
      const std::string written = has_weights ? with_weights(contents, weights) : contents;
      archive ? archive->add(name, {written}) : io::write_file(path, written);
    }
    if (archive) archive->commit();
  }
}

}  // namespace thaw::keras
