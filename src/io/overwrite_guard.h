#pragma once

// Keeps a result from being written over a file that it is made from, by whatever names the two go. Results
// are reserved first. Whatever opens an input then reports it, so that no list of inputs can be incomplete.

#include <map>
#include <string>

#include "io/file.h"

namespace thaw::io {

// While it lives, it watches what this thread reads.
class OverwriteGuard {
 public:
  // Each file, or all in each folder, is going to be replaced.
  explicit OverwriteGuard(const std::vector<std::string>& results);
  ~OverwriteGuard();
  OverwriteGuard(const OverwriteGuard&) = delete;
  OverwriteGuard& operator=(const OverwriteGuard&) = delete;

  using Reserved = std::map<FileStamp::Identity, bool>;  // Whether each has turned out to be an input.

 private:
  Reserved reserved_;
  Reserved* outer_;
};

// Throws if the file is reserved.
void note_input(const std::string& path);

// Throws if note_input() has, since a command may report that as one case's failure and carry on.
void expect_no_input(const std::string& path);

}  // namespace thaw::io
