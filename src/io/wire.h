#pragma once

// Protobuf's binary encoding, read in place: a model's weights stay in its file until they are needed.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::io {

// Steps through the fields of one message. Everything throws if the bytes are malformed or of another type.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool next();
  int number() const { return number_; }
  bool is_bytes() const { return encoding_ == Encoding::Bytes; }

  std::string_view bytes() const;  // Also an inner message.
  std::string text() const { return std::string(bytes()); }
  int64_t integer() const;
  uint32_t fixed32() const;

  // One more element of a repeated field, or a packed run of them.
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<double>& values) const;

 private:
  enum class Encoding { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };

  void expect(Encoding encoding) const;
  template <class Float>
  void append_floats(std::vector<Float>& values, Encoding single) const;

  std::string_view rest_;
  std::string_view bytes_;
  uint64_t bits_ = 0;
  int number_ = 0;
  Encoding encoding_ = Encoding::Varint;
};

// The value of a field that occurs at most once; empty or zero if it is absent.
std::string_view bytes_field(std::string_view message, int number);
int64_t integer_field(std::string_view message, int number);

// Each value of a repeated string or message.
std::vector<std::string_view> repeated_field(std::string_view message, int number);

// One entry of a map from strings to strings or messages.
struct MapEntry {
  explicit MapEntry(std::string_view entry) : key(bytes_field(entry, 1)), value(bytes_field(entry, 2)) {}

  std::string key;
  std::string_view value;
};

// These remove what they read from the front of `bytes`.
uint64_t take_varint(std::string_view& bytes);
std::string_view take_bytes(std::string_view& bytes, uint64_t count);
uint32_t take_fixed32(std::string_view& bytes);

}  // namespace thaw::io
