#include "io/zip.h"

#include <minizip/unzip.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory_limit.h"
#include "io/foreign_files.h"

namespace thaw::io {

ZipReader::ZipReader(std::string path, Bytes file)
    : path_(std::move(path)), file_(std::move(file)), archive_(unzOpen64(path_.c_str()), unzClose) {
  if (!archive_) fail_as_damaged(path_, "its list of entries is missing");
}

bool ZipReader::next() {
  constexpr uint64_t kBestDeflateRatio = 1032;
  const int status =
      std::exchange(has_started_, true) ? unzGoToNextFile(archive_.get()) : unzGoToFirstFile(archive_.get());
  if (status == UNZ_END_OF_LIST_OF_FILE) return false;
  if (status != UNZ_OK) fail_as_damaged(path_, "its list of entries is wrong");
  unz_file_info64 info;
  name_.resize(UINT16_MAX);
  if (unzGetCurrentFileInfo64(archive_.get(), &info, name_.data(), name_.size(), nullptr, 0, nullptr, 0) !=
          UNZ_OK ||
      info.uncompressed_size > file_.view().size() * kBestDeflateRatio ||
      unzOpenCurrentFile(archive_.get()) != UNZ_OK) {
    fail_as_damaged(path_, "an entry cannot be opened");
  }
  name_.resize(info.size_filename);
  unpacked_size_ = info.uncompressed_size;
  checksum_ = info.crc;
  is_stored_ = info.compression_method == 0;
  return true;
}

Bytes ZipReader::unpack() {
  if (unpacked_size_ > max_tensor_bytes())
    fail("{} in {} would not fit in memory", quote(name_), quote(path_));
  claim_memory(static_cast<double>(unpacked_size_));
  std::string contents(unpacked_size_, '\0');
  for (size_t done = 0; done < contents.size();) {
    const int count = unzReadCurrentFile(archive_.get(), &contents[done],
                                         std::min(contents.size() - done, kLongestZipCall));
    if (count <= 0) fail_as_damaged(path_, quote(name_) + " cannot be unpacked");
    done += count;
  }
  if (unzCloseCurrentFile(archive_.get()) != UNZ_OK)
    fail_as_damaged(path_, quote(name_) + " has a bad checksum");
  return Bytes(std::move(contents));
}

std::optional<std::string_view> ZipReader::in_place() {
  if (!is_stored_) return {};
  const std::string_view whole = file_.view();
  const std::string_view part = whole.substr(
      std::min<uint64_t>(unzGetCurrentFileZStreamPos64(archive_.get()), whole.size()), unpacked_size_);
  if (part.size() != unpacked_size_ ||
      crc32_z(0, reinterpret_cast<const Bytef*>(part.data()), part.size()) != checksum_)
    fail_as_damaged(path_, quote(name_) + " has a bad checksum");
  file_.evict(part);
  return part;
}

}  // namespace thaw::io
