#include "io/records.h"

#include <array>

#include "base/error.h"
#include "io/checksum.h"
#include "io/field.h"
#include "io/foreign_files.h"

namespace thaw::io {
namespace {

using RecordHeader = std::array<char, 12>;

// Nothing if its checksum is wrong.
std::optional<uint64_t> length_in(const RecordHeader& header) {
  const std::string_view bytes(header.data(), header.size());
  if (!Checksum().add(bytes.substr(0, 8)).matches(read_field<uint32_t>("TFRecord", bytes, 8))) return {};
  return read_field<uint64_t>("TFRecord", bytes, 0);
}

bool starts_with_record(const std::string& path, bool is_gzipped) {
  try {
    RecordHeader header;
    return InputStream(path, is_gzipped).read(header) == header.size() && length_in(header);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string_view Record::contents() const {
  const std::string_view contents = std::string_view(stored_).substr(0, stored_.size() - 4);
  if (!Checksum().add(contents).matches(read_field<uint32_t>("TFRecord", stored_, contents.size())))
    fail("it is damaged: its checksum is wrong");
  return contents;
}

bool holds_records(const std::string& path) {
  return starts_with_record(path, false) || starts_with_record(path, true);
}

// A plain file may start with gzip's mark, so that is tried last.
RecordStream::RecordStream(const std::string& path)
    : stream_(path, !starts_with_record(path, false) && starts_with_record(path, true)) {}

std::optional<Record> RecordStream::next() {
  RecordHeader header;
  const size_t size = stream_.read(header);
  if (size == 0) return {};
  ++count_;
  const std::string& path = stream_.path();
  const std::optional<uint64_t> length = size == header.size() ? length_in(header) : std::nullopt;
  if (!length && count_ == 1) fail("{} is not a TFRecord file, plain or gzipped", quote(path));
  if (!length) fail_as_damaged(path, fmt::format("record {} has no valid length", count_));
  if (*length > kLongestRecord)
    fail("{}, record {}: it is larger than {} MB", quote(path), count_, kLongestRecord >> 20);
  std::string stored(*length + 4, '\0');
  stream_.read_exactly(stored);
  return Record(std::move(stored));
}

}  // namespace thaw::io
