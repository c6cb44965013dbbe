#include "io/input_stream.h"

#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "io/file.h"
#include "io/foreign_files.h"
#include "io/overwrite_guard.h"
#include "io/values.h"

namespace thaw::io {

InputStream::InputStream(std::string path, bool is_gzipped)
    : path_(std::move(path)), plain_(nullptr, std::fclose), gzipped_(nullptr, gzclose) {
  errno = 0;
  const std::optional<FileStamp> stamp = stamp_of(path_);
  if (stamp && is_gzipped) gzipped_.reset(gzopen(path_.c_str(), "rbe"));
  if (stamp && !is_gzipped) plain_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!plain_ && !gzipped_)
    fail("cannot read {}: {}", quote(path_), errno ? std::strerror(errno) : "it is not an ordinary file");
  size_ = stamp->size;
  note_input(path_);
}

double InputStream::share_read() const {
  const int64_t position = plain_ ? ftello(plain_.get()) : gzoffset(gzipped_.get());
  return size_ == 0 ? 1 : static_cast<double>(position) / static_cast<double>(size_);
}

size_t InputStream::read(std::span<char> part) {
  if (plain_) {
    const size_t count = std::fread(part.data(), 1, part.size(), plain_.get());
    if (std::ferror(plain_.get())) fail("cannot read {}: {}", quote(path_), std::strerror(errno));
    return count;
  }
  const size_t count = gzfread(part.data(), 1, part.size(), gzipped_.get());
  int status = Z_OK;
  gzerror(gzipped_.get(), &status);
  if (status != Z_OK) fail_as_damaged(path_, "it cannot be unpacked");
  return count;
}

void InputStream::read_exactly(std::span<char> part) {
  if (read(part) != part.size()) fail_as_damaged(path_, "it is cut short");
}

// Python writes "\r\r\n" on Windows, unless it is told not to.
std::string_view first_line(std::string_view text) {
  const size_t end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  const std::string_view rest = text.substr(end);
  return text.substr(0, end + (rest.starts_with("\r\r\n") ? 3 : rest.starts_with("\r\n") ? 2 : 1));
}

LineReader::LineReader(const std::string& path) : stream_(path, has_extension(path, ".gz")) {
  refill();
  if (!buffer_.empty()) reject_stand_in(path, buffer_);
  expect_text(buffer_, path);
  start_ = buffer_.size() - without_byte_order_mark(buffer_).size();
}

std::string_view LineReader::next() {
  constexpr size_t kLongestLineEnd = 3;
  for (;; refill()) {
    const std::string_view rest = std::string_view(buffer_).substr(start_), line = first_line(rest);
    if (line.size() > kLongestRecord)
      fail("{}, line {}: it is longer than {} MB", quote(stream_.path()), line_number_ + 1,
           kLongestRecord >> 20);
    if (!is_at_end_ && rest.size() < line.size() + kLongestLineEnd) continue;
    start_ += line.size();
    line_number_ += !line.empty();
    return line;
  }
}

std::string_view LineReader::next_filled() {
  std::string_view line = next();
  while (!line.empty() && trimmed(line).empty()) line = next();
  return trimmed(line);
}

// Doubles what is left, so that a long line is searched only a few times.
void LineReader::refill() {
  constexpr size_t kBlock = 256 << 10;
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t kept = buffer_.size(), wanted = std::max(kept, kBlock);
  buffer_.resize(kept + wanted);
  const size_t count = stream_.read(std::span(buffer_).subspan(kept));
  buffer_.resize(kept + count);
  is_at_end_ = count < wanted;
}

}  // namespace thaw::io
