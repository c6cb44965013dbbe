#include "io/wire.h"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"

namespace thaw::io {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read as little-endian memory");

[[noreturn]] void fail_as_short() { fail("the data ends in the middle of a field"); }

template <class Read>
auto translating_errors(Read read) {
  try {
    return read();
  } catch (const protozero::end_of_buffer_exception&) {
    fail_as_short();
  } catch (const protozero::exception&) {
    fail("the data is not valid protobuf");
  }
}

}  // namespace

bool Fields::next() {
  if (rest_.empty()) return false;
  translating_errors([this] {
    protozero::pbf_reader reader(rest_.data(), rest_.size());
    reader.next();
    number_ = static_cast<int>(reader.tag());
    encoding_ = static_cast<Encoding>(reader.wire_type());
    switch (encoding_) {
      case Encoding::Varint: bits_ = reader.get_uint64(); break;
      case Encoding::Fixed64: bits_ = reader.get_fixed64(); break;
      case Encoding::Fixed32: bits_ = reader.get_fixed32(); break;
      case Encoding::Bytes: {
        const protozero::data_view view = reader.get_view();
        bytes_ = {view.data(), view.size()};
      }
    }
    rest_.remove_prefix(rest_.size() - reader.length());
  });
  return true;
}

void Fields::expect(Encoding encoding) const {
  if (encoding != encoding_) fail("field {} of a protobuf message has the wrong type", number_);
}

std::string_view Fields::bytes() const {
  expect(Encoding::Bytes);
  return bytes_;
}

int64_t Fields::integer() const {
  expect(Encoding::Varint);
  return static_cast<int64_t>(bits_);
}

uint32_t Fields::fixed32() const {
  expect(Encoding::Fixed32);
  return static_cast<uint32_t>(bits_);
}

void Fields::append_to(std::vector<int64_t>& values) const {
  if (!is_bytes()) return values.push_back(integer());
  for (std::string_view run = bytes_; !run.empty();) values.push_back(static_cast<int64_t>(take_varint(run)));
}

template <class Float>
void Fields::append_floats(std::vector<Float>& values, Encoding single) const {
  if (!is_bytes()) expect(single);
  const std::string_view run =
      is_bytes() ? bytes_ : std::string_view(reinterpret_cast<const char*>(&bits_), sizeof(Float));
  if (run.size() % sizeof(Float) != 0) fail_as_short();
  const size_t start = values.size();
  values.resize(start + run.size() / sizeof(Float));
  run.copy(reinterpret_cast<char*>(values.data() + start), run.size());
}

void Fields::append_to(std::vector<float>& values) const { append_floats(values, Encoding::Fixed32); }

void Fields::append_to(std::vector<double>& values) const { append_floats(values, Encoding::Fixed64); }

std::string_view bytes_field(std::string_view message, int number) {
  std::string_view value;
  for (Fields field(message); field.next();) {
    if (field.number() == number) value = field.bytes();
  }
  return value;
}

int64_t integer_field(std::string_view message, int number) {
  int64_t value = 0;
  for (Fields field(message); field.next();) {
    if (field.number() == number) value = field.integer();
  }
  return value;
}

std::vector<std::string_view> repeated_field(std::string_view message, int number) {
  std::vector<std::string_view> values;
  for (Fields field(message); field.next();) {
    if (field.number() == number) values.push_back(field.bytes());
  }
  return values;
}

uint64_t take_varint(std::string_view& bytes) {
  const char* position = bytes.data();
  const uint64_t value =
      translating_errors([&] { return protozero::decode_varint(&position, bytes.data() + bytes.size()); });
  bytes.remove_prefix(position - bytes.data());
  return value;
}

std::string_view take_bytes(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) fail_as_short();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint32_t take_fixed32(std::string_view& bytes) {
  uint32_t value = 0;
  std::memcpy(&value, take_bytes(bytes, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace thaw::io
