#include "session/selection.h"

#include <charconv>

#include "base/error.h"
#include "base/limits.h"
#include "base/shape.h"
#include "base/text.h"

namespace thaw {
namespace {

Selection::Input parse_input(const std::string& text) {
  const size_t open = text.find('[');
  if (open == std::string::npos) return {text};
  Shape shape;
  bool is_valid = open > 0 && text.ends_with(']');
  for (const std::string& word : split(text.substr(open + 1, text.size() - open - 2), ',')) {
    int64_t& size = shape.emplace_back(kUnknown);
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), size);
    is_valid &= word == "?" || word == "None" || (error == std::errc() && *end == '\0' && size >= kUnknown);
  }
  if (!is_valid || shape.size() > kMaxRank)
    fail(
        "--inputs cannot read {}\nwrite a name, and perhaps a shape with -1 for unknown sizes: "
        "X:0[-1,28,28,3]",
        quote(text));
  return {text.substr(0, open), shape};
}

}  // namespace

std::vector<std::string> split_lists(const std::vector<std::string>& lists) {
  std::vector<std::string> words;
  for (const std::string& list : lists) {
    words.emplace_back();
    for (bool in_shape = false; const char letter : list) {
      in_shape = letter == '[' || (in_shape && letter != ']');
      if (letter == ',' && !in_shape) {
        words.emplace_back();
      } else if (letter != ' ') {
        words.back() += letter;
      }
    }
  }
  std::erase(words, "");
  return words;
}

std::vector<Selection::Input> parse_inputs(const std::vector<std::string>& lists) {
  std::vector<Selection::Input> inputs;
  for (const std::string& text : split_lists(lists)) inputs.push_back(parse_input(text));
  return inputs;
}

}  // namespace thaw
