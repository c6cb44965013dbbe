#pragma once

// LevelDB's sorted table, which holds a V2 checkpoint's index and the whole of a V1 checkpoint.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace thaw::tf {

// A table's last bytes.
inline constexpr std::string_view kTableMagic = "\x57\xFB\x80\x8B\x24\x75\x47\xDB";

struct TableRow {
  std::string key;
  io::Bytes owner;
  std::string_view value;  // A part of `owner`.
};

bool is_sorted_table(std::string_view bytes);

// Every row, with the blocks' checksums verified.
std::vector<TableRow> read_sorted_table(const io::Bytes& file);

}  // namespace thaw::tf
