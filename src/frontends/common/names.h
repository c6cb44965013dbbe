#pragma once

// Names in messages, and help for a user who has mistyped one.

#include <string>
#include <string_view>
#include <vector>

namespace thaw::frontend {

// `"a", "b" or "c"`, cut short after a few.
std::string quoted_list(const std::vector<std::string>& names, std::string_view last_separator);

// `(at "head/a" and 3 more)`.
std::string describe_places(const std::vector<std::string>& nodes);

// The candidates that are a slip of the finger away, or that differ only by a scope.
std::vector<std::string> near_names(std::string_view name, const std::vector<std::string_view>& candidates);

}  // namespace thaw::frontend
