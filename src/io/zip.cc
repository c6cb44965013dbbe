#include "io/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory_limit.h"
#include "io/foreign_files.h"

namespace thaw::io {
namespace {

constexpr size_t kLongestZipCall = 1 << 30;  // minizip counts in ints.

}  // namespace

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
  read(contents);
  return Bytes(std::move(contents));
}

void ZipReader::read(std::span<char> part) {
  while (!part.empty()) {
    const int count = unzReadCurrentFile(archive_.get(), part.data(), std::min(part.size(), kLongestZipCall));
    if (count <= 0) fail_as_damaged(path_, quote(name_) + " cannot be unpacked");
    part = part.subspan(count);
  }
  if (unzeof(archive_.get()) == 1 && unzCloseCurrentFile(archive_.get()) != UNZ_OK)
    fail_as_damaged(path_, quote(name_) + " has a bad checksum");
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

ZipWriter::ZipWriter(const std::string& path)
    : path_(path),
      file_(path),
      archive_(zipOpen64(file_.temporary_path().c_str(), APPEND_STATUS_CREATE),
               [](zipFile archive) { return zipClose(archive, nullptr); }) {
  expect(archive_ != nullptr);
}

void ZipWriter::add(const std::string& name, std::initializer_list<std::string_view> pieces) {
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  begin(name, size);
  for (const std::string_view piece : pieces) write(piece);
}

// minizip closes the entry before, as it does the last when the archive is closed.
void ZipWriter::begin(const std::string& name, uint64_t size) {
  constexpr int kNameIsUtf8 = 1 << 11;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  expect(zipOpenNewFileInZip4_64(archive_.get(), name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, 0, 0,
                                 0, 0, 0, 0, nullptr, 0, 0, kNameIsUtf8, size >= UINT32_MAX) == ZIP_OK);
}

void ZipWriter::write(std::string_view piece) {
  for (size_t done = 0; done < piece.size(); done += kLongestZipCall)
    expect(zipWriteInFileInZip(archive_.get(), &piece[done],
                               std::min(piece.size() - done, kLongestZipCall)) == ZIP_OK);
}

void ZipWriter::commit() {
  expect(zipClose(archive_.release(), nullptr) == ZIP_OK);
  file_.commit();
}

void ZipWriter::expect(bool has_worked) const {
  if (!has_worked) fail("cannot write {}: {}", quote(path_), std::strerror(errno));
}

}  // namespace thaw::io
