#pragma once

// TFRecord files, plain or gzipped. A record is a length, its checksum, so many bytes, and their checksum.

#include <optional>

#include "io/input_stream.h"

namespace thaw::io {

class Record {
 public:
  explicit Record(std::string stored) : stored_(std::move(stored)) {}

  // Throws if the checksum is wrong. That is left until now, so that it can be done on any thread.
  std::string_view contents() const;

 private:
  std::string stored_;
};

// Whether the file starts with one.
bool holds_records(const std::string& path);

class RecordStream {
 public:
  explicit RecordStream(const std::string& path);

  const InputStream& stream() const { return stream_; }

  // Nothing after the last.
  std::optional<Record> next();

 private:
  InputStream stream_;
  int64_t count_ = 0;
};

}  // namespace thaw::io
