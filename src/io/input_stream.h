#pragma once

// Reading a file from start to end in bounded memory.

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct gzFile_s;

namespace thaw::io {

// The most that one line or record may take.
inline constexpr size_t kLongestRecord = 256 << 20;

class InputStream {
 public:
  explicit InputStream(std::string path, bool is_gzipped = false);

  const std::string& path() const { return path_; }

  // Of the file as it is stored.
  uint64_t size() const { return size_; }
  double share_read() const;

  // How much of `part` is filled, which is all of it unless the file ends.
  size_t read(std::span<char> part);
  void read_exactly(std::span<char> part);

 private:
  std::string path_;
  uint64_t size_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> plain_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> gzipped_;
};

// With its end, of any system's kind.
std::string_view first_line(std::string_view text);

// The lines of a UTF-8 file, which is gzipped if its name ends in .gz.
class LineReader {
 public:
  explicit LineReader(const std::string& path);

  const InputStream& stream() const { return stream_; }

  // With its end, and valid until the next call. Empty after the last.
  std::string_view next();

  // The next that is not blank, trimmed.
  std::string_view next_filled();

  int64_t line_number() const { return line_number_; }

 private:
  void refill();

  InputStream stream_;
  std::string buffer_;
  size_t start_ = 0;
  bool is_at_end_ = false;
  int64_t line_number_ = 0;
};

}  // namespace thaw::io
