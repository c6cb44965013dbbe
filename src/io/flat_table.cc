#include "io/flat_table.h"

#include "base/error.h"

namespace thaw::io {
namespace {

using flatbuffers::uoffset_t;

void expect_inside(bool is_verified) {
  if (!is_verified) fail("an offset leads outside the file");
}

}  // namespace

FlatTable::FlatTable(FlatBuffer& buffer, const uint8_t* start)
    : buffer_(&buffer), table_(reinterpret_cast<const flatbuffers::Table*>(start)) {
  expect_inside(table_->VerifyTableStart(buffer.verifier_) && buffer.verifier_.EndTable());
}

const uint8_t* FlatTable::field(int slot, size_t size) const {
  const uint8_t* place =
      table_ ? table_->GetAddressOf(static_cast<flatbuffers::voffset_t>(4 + 2 * slot)) : nullptr;
  expect_inside(!place || buffer_->verifier_.VerifyFromPointer(place, size));
  return place;
}

std::string_view FlatTable::bytes(int slot, size_t element_size) const {
  const uint8_t* offset = field(slot, sizeof(uoffset_t));
  return offset ? vector_at(offset, element_size) : std::string_view();
}

std::string_view FlatTable::text_at(int slot, size_t position) const {
  const std::string_view offsets = bytes(slot, sizeof(uoffset_t));
  expect_inside(position < offsets.size() / sizeof(uoffset_t));
  return vector_at(reinterpret_cast<const uint8_t*>(&offsets[position * sizeof(uoffset_t)]), 1);
}

std::string_view FlatTable::vector_at(const uint8_t* offset, size_t element_size) const {
  const uint8_t* vector = buffer_->target_of(offset);
  expect_inside(buffer_->verifier_.VerifyVectorOrString(vector, element_size));
  return {reinterpret_cast<const char*>(vector) + sizeof(uoffset_t),
          flatbuffers::ReadScalar<uoffset_t>(vector) * element_size};
}

std::string_view FlatTable::elements(int slot, size_t element_size) const {
  const std::string_view found = bytes(slot, element_size);
  if (!found.empty()) buffer_->charge(found.size());
  return found;
}

FlatTable FlatTable::table(int slot) const {
  const uint8_t* offset = field(slot, sizeof(uoffset_t));
  return offset ? buffer_->follow(offset) : FlatTable();
}

std::vector<FlatTable> FlatTable::tables(int slot) const {
  const std::string_view offsets = elements(slot, sizeof(uoffset_t));
  std::vector<FlatTable> tables;
  for (size_t at = 0; at < offsets.size(); at += sizeof(uoffset_t))
    tables.push_back(buffer_->follow(reinterpret_cast<const uint8_t*>(&offsets[at])));
  return tables;
}

// A model past 2 GB keeps its weights after the FlatBuffer.
FlatBuffer::FlatBuffer(std::string_view bytes)
    : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
      verifier_(start_, std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), /*max_depth=*/1,
                /*max_tables=*/UINT32_MAX),
      allowance_(4 * bytes.size() + (1 << 20)) {}

void FlatBuffer::charge(size_t bytes) {
  if (bytes > allowance_) fail("it would expand to many times its size");
  allowance_ -= bytes;
}

const uint8_t* FlatBuffer::target_of(const uint8_t* offset) const {
  const uoffset_t distance = verifier_.VerifyOffset(offset - start_);
  expect_inside(distance != 0);
  return offset + distance;
}

}  // namespace thaw::io
