#pragma once

// The files and folders that a command or a library call is going to write.

#include <string>
#include <string_view>
#include <vector>

#include "io/overwrite_guard.h"

namespace thaw {

struct ResultFile {
  enum class Kind {
    File,
    Arrays,  // A file whose name must have one of the extensions, since that chooses the format.
    SavedModel,
    Resumed,  // A file that the command is also meant to read.
  };

  std::string path;                          // Empty if the result is not wanted.
  std::vector<std::string_view> extensions;  // Of the formats in which it can be written.
  Kind kind = Kind::File;
};

// Call it before reading anything, so that no work is lost. Throws if a result cannot be written, is named as
// another format, or would overwrite another. While the guard lives, reading what one would overwrite throws
// too.
[[nodiscard]] io::OverwriteGuard reserve_results(const std::vector<ResultFile>& results);

}  // namespace thaw
