#pragma once

// Which files there are to read: those in a folder, or those that a list or a table names.

#include "data/reader.h"

namespace thaw::data {

struct ListedFile {
  std::string path;
  std::vector<Tensor> kept;  // From its row, if a table names it.

  // Only for a table's row that gives no path: where it is, and what is wrong with it.
  std::string origin, fault;
};

// Every file at any depth, sorted by path, without what is hidden. Links are followed.
std::vector<std::string> list_folder(const std::string& folder);

// The paths in a text file, one a line. A relative one starts at the list's folder, or the current one.
std::vector<ListedFile> read_file_list(const std::string& path);

// The same from a table, if a column's first cell names a picture or a sound.
std::optional<std::vector<ListedFile>> read_file_table(const std::string& path, const ReadOptions& options);

// Also of kinds that cannot be decoded, so that those are reported and not passed over.
bool has_media_extension(const std::string& path);

// By its extension or its leading bytes.
bool is_media_file(const std::string& path);

// Enough to tell a file's format. Empty if it cannot be read.
std::string leading_bytes(const std::string& path);

}  // namespace thaw::data
