#pragma once

// FlatBuffers, read by slot with no generated code. Each access is verified, and throws if it leads astray.

#include <flatbuffers/table.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::io {

class FlatBuffer;

// An absent table has every field's default.
class FlatTable {
 public:
  FlatTable() = default;

  explicit operator bool() const { return table_ != nullptr; }

  template <class T>
  T scalar(int slot, T fallback = {}) const {
    if (const uint8_t* place = field(slot, sizeof(T))) std::memcpy(&fallback, place, sizeof(T));
    return fallback;
  }

  template <class Stored, class T = Stored>
  std::vector<T> numbers(int slot) const {
    const std::string_view bytes = elements(slot, sizeof(Stored));
    std::vector<Stored> stored(bytes.size() / sizeof(Stored));
    bytes.copy(reinterpret_cast<char*>(stored.data()), bytes.size());
    return {stored.begin(), stored.end()};
  }

  std::string text(int slot) const { return std::string(elements(slot, 1)); }

  // In place, so that whoever copies them must charge for that.
  std::string_view bytes(int slot, size_t element_size = 1) const;
  std::string_view text_at(int slot, size_t position) const;  // Of a vector of strings.

  FlatTable table(int slot) const;
  std::vector<FlatTable> tables(int slot) const;

 private:
  friend class FlatBuffer;

  FlatTable(FlatBuffer& buffer, const uint8_t* start);

  const uint8_t* field(int slot, size_t size) const;
  std::string_view vector_at(const uint8_t* offset, size_t element_size) const;
  std::string_view elements(int slot, size_t element_size) const;

  FlatBuffer* buffer_ = nullptr;
  const flatbuffers::Table* table_ = nullptr;
};

class FlatBuffer {
 public:
  // The bytes must outlive it, and be aligned as the heap's are.
  explicit FlatBuffer(std::string_view bytes);

  FlatTable root() { return follow(start_); }

  // Any number of offsets may lead to the same bytes. So all that is made of them is counted, and this throws
  // once that is far more than there is.
  void charge(size_t bytes);

 private:
  friend class FlatTable;

  const uint8_t* target_of(const uint8_t* offset) const;
  FlatTable follow(const uint8_t* offset) { return {*this, target_of(offset)}; }

  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  size_t allowance_;
};

}  // namespace thaw::io
