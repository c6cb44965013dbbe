#include "io/message_writer.h"

#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"

namespace thaw::io {
namespace {

enum Encoding : uint8_t { kVarint = 0, kBytes = 2, kFixed32 = 5 };

// Smaller tensors are copied, which saves a piece each.
constexpr size_t kSmallestShared = 1024;

std::string_view bytes_of(const Tensor& tensor) {
  if (!tensor.defined() || tensor.size() == 0) return {};
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace

MessageWriter& MessageWriter::append(std::string_view bytes) {
  if (pieces_.empty() || pieces_.back().tensor.defined()) pieces_.emplace_back();
  pieces_.back().bytes += bytes;
  size_ += std::ssize(bytes);
  return *this;
}

MessageWriter& MessageWriter::append(const Tensor& tensor) {
  if (bytes_of(tensor).size() < kSmallestShared) return append(bytes_of(tensor));
  pieces_.push_back({{}, tensor});
  size_ += std::ssize(bytes_of(tensor));
  return *this;
}

MessageWriter& MessageWriter::varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return append(bytes + static_cast<char>(value));
}

MessageWriter& MessageWriter::header(int field, int64_t length) {
  return varint(field << 3 | kBytes).varint(length);
}

MessageWriter& MessageWriter::integer(int field, int64_t value) {
  return varint(field << 3 | kVarint).varint(value);
}

MessageWriter& MessageWriter::fixed32(uint32_t value) {
  return append({reinterpret_cast<const char*>(&value), sizeof value});
}

MessageWriter& MessageWriter::fixed32(int field, uint32_t value) {
  return varint(field << 3 | kFixed32).fixed32(value);
}

MessageWriter& MessageWriter::real(int field, float value) {
  return fixed32(field, std::bit_cast<uint32_t>(value));
}

MessageWriter& MessageWriter::text(int field, std::string_view value) {
  return header(field, std::ssize(value)).append(value);
}

MessageWriter& MessageWriter::nested(int field, const MessageWriter& inner) {
  header(field, inner.size_);
  for (const Piece& piece : inner.pieces_) append(piece.bytes).append(piece.tensor);
  return *this;
}

MessageWriter& MessageWriter::elements(int field, const Tensor& tensor) {
  return header(field, std::ssize(bytes_of(tensor))).append(tensor);
}

std::string MessageWriter::to_string() const {
  std::string whole;
  whole.reserve(size_);
  for (const Piece& piece : pieces_) whole.append(piece.bytes).append(bytes_of(piece.tensor));
  return whole;
}

void MessageWriter::write_to(const AtomicFile& file, const std::string& path) const {
  std::FILE* stream = std::fopen(file.temporary_path().c_str(), "wbe");
  bool is_written = stream != nullptr;
  for (const Piece& piece : pieces_) {
    for (const std::string_view bytes : {std::string_view(piece.bytes), bytes_of(piece.tensor)}) {
      if (is_written && !bytes.empty()) is_written = std::fwrite(bytes.data(), bytes.size(), 1, stream) == 1;
    }
  }
  if (stream && std::fclose(stream) != 0) is_written = false;
  if (!is_written) fail("cannot write {}: {}", quote(path), std::strerror(errno));
}

}  // namespace thaw::io
