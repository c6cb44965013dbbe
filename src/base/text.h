#pragma once

// Splitting, joining and escaping text.

#include <string>
#include <string_view>
#include <vector>

namespace thaw {

// The pieces between separators, without surrounding white space. Empty ones are left out.
std::vector<std::string> split(std::string_view text, char separator);

std::string join(const std::vector<std::string>& pieces, std::string_view separator);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Valid UTF-8 on one line: control characters and stray bytes become escapes, and all else stays as it is.
std::string printable(std::string_view text);

// printable(), escaped for XML and HTML, which have no way to spell most control characters.
std::string xml_text(std::string_view text);

}  // namespace thaw
