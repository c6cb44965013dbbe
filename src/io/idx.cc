#include "io/idx.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/shape.h"
#include "io/foreign_files.h"
#include "io/overwrite_guard.h"

namespace thaw::io {
namespace {

class IdxFile {
 public:
  explicit IdxFile(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) fail("cannot read {}: {}", quote(path), std::strerror(errno));
    note_input(path);
  }

  // As many bytes as there are, up to `size`.
  size_t read(void* target, size_t size) {
    const size_t count = gzfread(target, 1, size, file_.get());
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) fail("cannot read {}: {}", quote(path_), std::strerror(errno));
    if (status == Z_BUF_ERROR) fail_as_damaged(path_, "its gzip stream is cut short");
    if (status != Z_OK) fail_as_damaged(path_, "its gzip stream is corrupt");
    return count;
  }

  // The most that it could hold.
  double capacity() const {
    constexpr double kBestDeflateRatio = 1032;
    return static_cast<double>(std::filesystem::file_size(path_)) *
           (gzdirect(file_.get()) ? 1 : kBestDeflateRatio);
  }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

struct Magic {
  DType dtype;
  int rank;
};

Magic read_magic(IdxFile& file, const std::string& path) {
  constexpr std::pair<char, DType> kTypes[] = {{8, DType::U8},   {9, DType::I8},   {11, DType::I16},
                                               {12, DType::I32}, {13, DType::F32}, {14, DType::F64}};
  std::string start(4, '\0');
  start.resize(file.read(start.data(), start.size()));
  for (const auto& [code, dtype] : kTypes) {
    if (start.size() == 4 && start.starts_with(std::string{0, 0, code}) && start[3] > 0)
      return {dtype, static_cast<uint8_t>(start[3])};
  }
  std::string more(1024, '\0');
  more.resize(file.read(more.data(), more.size()));
  reject_stand_in(path, start + more);
  if (start.starts_with("\x1f\x8b")) fail("{} is gzipped twice\nunpack it once", quote(path));
  fail("{} is not an IDX file: it does not start with two zero bytes, a type and a rank", quote(path));
}

}  // namespace

Tensor read_idx(const std::string& path) {
  IdxFile file(path);
  const Magic magic = read_magic(file, path);
  const DType dtype = magic.dtype;
  Shape shape(magic.rank);
  const size_t width = size_of(dtype);
  auto promised = static_cast<double>(width);
  for (int64_t& size : shape) {
    std::array<uint8_t, 4> digits;
    if (file.read(digits.data(), digits.size()) < digits.size())
      fail_as_damaged(path, "its header is cut short");
    for (const uint8_t digit : digits) size = size << 8 | digit;
    promised *= static_cast<double>(size);
  }

  const std::string promise = fmt::format("its header promises {}{}", name_of(dtype), to_string(shape));
  if (promised > file.capacity()) fail_as_damaged(path, "it is cut short: " + promise);
  Tensor tensor(dtype, shape);
  if (file.read(tensor.bytes(), tensor.byte_size()) < tensor.byte_size())
    fail_as_damaged(path, "it is cut short: " + promise);
  if (char extra; file.read(&extra, 1) > 0) fail_as_damaged(path, promise + ", but more follows");

  for (size_t at = 0; width > 1 && at < tensor.byte_size(); at += width)
    std::reverse(tensor.bytes() + at, tensor.bytes() + at + width);
  return tensor;
}

}  // namespace thaw::io
