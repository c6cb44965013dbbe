#pragma once

// Explains files that are not what Thaw hoped to read.

#include <string>
#include <string_view>

namespace thaw::io {

// Throws if the file is empty, or is what a failed download leaves: a Git LFS pointer or a web page.
void reject_stand_in(const std::string& path, std::string_view bytes);

// Says what the file is, if that can be told, and how to get a model that Thaw reads.
[[noreturn]] void reject_as_model(const std::string& path, std::string_view bytes);

[[noreturn]] void fail_as_damaged(const std::string& path, std::string_view cause);

}  // namespace thaw::io
