#include "base/text.h"

#include "base/error.h"

namespace thaw {

std::vector<std::string> split(std::string_view text, char separator) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    const size_t first = piece.find_first_not_of(kSpace);
    if (first != piece.npos)
      pieces.emplace_back(piece.substr(first, piece.find_last_not_of(kSpace) + 1 - first));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at; (at = text.find(from)) != text.npos; text.remove_prefix(at + from.size())) {
    result.append(text.substr(0, at)).append(to);
  }
  return result.append(text);
}

std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  std::string result;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\' && (quoted[i + 1] == '\\' || quoted[i + 1] == '"')) ++i;
    result += quoted[i];
  }
  return result;
}

std::string xml_text(std::string_view text) {
  std::string result = printable(text);
  for (auto [from, to] : {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}}) {
    result = replace_all(result, from, to);
  }
  return result;
}

}  // namespace thaw
