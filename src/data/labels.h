#pragma once

// The names of classes.

#include <string>
#include <string_view>
#include <vector>

namespace thaw::data {

// One on each line that is not blank.
std::vector<std::string> labels_in(std::string_view text);

// From such a file, or from a class map: a table whose heading names a column of labels, or whose rows
// below the heading are numbered.
std::vector<std::string> read_labels(const std::string& path);

}  // namespace thaw::data
