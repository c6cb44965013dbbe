#include "frontends/tensorflow/files/sorted_table.h"

#include <snappy-c.h>

#include "base/error.h"
#include "base/memory_limit.h"
#include "io/checksum.h"
#include "io/wire.h"

namespace thaw::tf {
namespace {

constexpr size_t kFooterSize = 48;

io::Bytes uncompress(std::string_view block) {
  size_t size = 0;
  if (snappy_validate_compressed_buffer(block.data(), block.size()) != SNAPPY_OK)
    fail("a block is not Snappy data");
  snappy_uncompressed_length(block.data(), block.size(), &size);
  claim_memory(static_cast<double>(size));
  std::string plain(size, '\0');
  snappy_uncompress(block.data(), block.size(), plain.data(), &size);
  return io::Bytes(std::move(plain));
}

void add_rows(const io::Bytes& owner, std::string_view block, std::vector<TableRow>& rows) {
  // The block ends with the offsets at which a search may start, and then their count.
  std::string_view tail = block.substr(block.size() - std::min<size_t>(block.size(), 4));
  const uint64_t tail_size = 4 * (uint64_t{io::take_fixed32(tail)} + 1);
  if (tail_size > block.size()) fail("a block is too short for its restart points");
  block.remove_suffix(tail_size);

  std::string key;
  while (!block.empty()) {
    const uint64_t shared = io::take_varint(block);
    const uint64_t unshared = io::take_varint(block);
    const uint64_t value_size = io::take_varint(block);
    if (shared > key.size()) fail("a key shares more bytes than the one before it has");
    key.resize(shared);
    key += io::take_bytes(block, unshared);
    rows.push_back({claimed(key), owner, io::take_bytes(block, value_size)});
  }
}

void read_block(const io::Bytes& file, std::string_view handle, std::vector<TableRow>& rows) {
  std::string_view rest = file.view();
  io::take_bytes(rest, io::take_varint(handle));
  const std::string_view block = io::take_bytes(rest, io::take_varint(handle));
  const std::string_view compression = io::take_bytes(rest, 1);
  if (!io::Checksum().add(block).add(compression).matches(io::take_fixed32(rest)))
    fail("a block has a bad checksum");
  if (compression[0] == 0) return add_rows(file, block, rows);
  if (compression[0] != 1) fail("a block has the unknown compression {}", int{compression[0]});
  const io::Bytes plain = uncompress(block);
  add_rows(plain, plain.view(), rows);
}

}  // namespace

bool is_sorted_table(std::string_view bytes) {
  return bytes.size() >= kFooterSize && bytes.ends_with(kTableMagic);
}

std::vector<TableRow> read_sorted_table(const io::Bytes& file) {
  if (!is_sorted_table(file.view())) fail("it does not end as a checkpoint's table does");
  std::string_view footer = file.view().substr(file.view().size() - kFooterSize);
  io::take_varint(footer);  // The offset and size of the meta-index, which is empty.
  io::take_varint(footer);
  std::vector<TableRow> index;
  read_block(file, footer, index);
  std::vector<TableRow> rows;
  // Blocks that overlapped would make a small file into a vast table.
  for (uint64_t end = 0; const TableRow& block : index) {
    std::string_view handle = block.value;
    const uint64_t start = io::take_varint(handle);
    if (start < end) fail("its blocks overlap");
    read_block(file, block.value, rows);
    end = start + io::take_varint(handle);
  }
  return rows;
}

}  // namespace thaw::tf
