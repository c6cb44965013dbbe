#pragma once

// Protobuf's binary encoding, written without copying weights: a message refers to its tensors until it is
// saved. Protobuf's own classes would copy each weight twice, and register themselves at every start.

#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace thaw::io {

class MessageWriter {
 public:
  // Protobuf's readers refuse anything longer.
  static constexpr int64_t kMaxSize = INT32_MAX;

  MessageWriter& integer(int field, int64_t value);
  MessageWriter& fixed32(int field, uint32_t value);
  MessageWriter& real(int field, float value);
  MessageWriter& text(int field, std::string_view value);
  MessageWriter& nested(int field, const MessageWriter& inner);
  MessageWriter& elements(int field, const Tensor& tensor);  // Row-major, of a plain dtype.

  // With no field around them.
  MessageWriter& varint(uint64_t value);
  MessageWriter& fixed32(uint32_t value);
  MessageWriter& append(std::string_view bytes);
  MessageWriter& append(const Tensor& tensor);

  int64_t size() const { return size_; }
  std::string to_string() const;

  // Fills the file, and leaves it to the caller to commit. `path` names it in messages.
  void write_to(const AtomicFile& file, const std::string& path) const;

 private:
  struct Piece {
    std::string bytes;
    Tensor tensor;  // If it is defined, it follows the bytes.
  };

  MessageWriter& header(int field, int64_t length);

  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

}  // namespace thaw::io
