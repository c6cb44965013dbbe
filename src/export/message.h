#pragma once

// Protobuf's binary encoding, written without copying weights: a message refers to its tensors until it is
// saved. Protobuf's own classes would copy each weight twice, and register themselves at every start.

#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"

namespace thaw {

class Message {
 public:
  // Protobuf's readers refuse anything longer.
  static constexpr int64_t kMaxSize = INT32_MAX;

  Message& integer(int field, int64_t value);
  Message& fixed32(int field, uint32_t value);
  Message& real(int field, float value);
  Message& text(int field, std::string_view value);
  Message& nested(int field, const Message& inner);
  Message& elements(int field, const Tensor& tensor);  // Row-major, of a plain dtype.

  // With no field around them.
  Message& varint(uint64_t value);
  Message& fixed32(uint32_t value);
  Message& append(std::string_view bytes);
  Message& append(const Tensor& tensor);

  int64_t size() const { return size_; }
  std::string to_string() const;

  // Fills the file, and leaves it to the caller to commit. `path` names it in messages.
  void write_to(const formats::AtomicFile& file, const std::string& path) const;

 private:
  struct Piece {
    std::string bytes;
    Tensor tensor;  // If it is defined, it follows the bytes.
  };

  Message& header(int field, int64_t length);

  std::vector<Piece> pieces_;
  int64_t size_ = 0;
};

}  // namespace thaw
