#include "frontends/common/names.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace thaw::frontend {
namespace {

constexpr size_t kMaxSuggestions = 3;
constexpr size_t kMaxListed = 8;

// Levenshtein's, blind to case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(b[j - 1]));
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + differs}));
    }
  }
  return row.back();
}

}  // namespace

std::string quoted_list(const std::vector<std::string>& names, std::string_view last_separator) {
  std::string text;
  const size_t count = std::min(names.size(), kMaxListed);
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) text += i + 1 == names.size() ? last_separator : ", ";
    text += quote(names[i]);
  }
  return count < names.size() ? fmt::format("{} and {} more", text, names.size() - count) : text;
}

std::string describe_places(const std::vector<std::string>& nodes) {
  if (nodes.size() == 1) return fmt::format("(at {})", quote(nodes[0]));
  return fmt::format("(at {} and {} more)", quote(nodes.at(0)), nodes.size() - 1);
}

std::vector<std::string> near_names(std::string_view name, const std::vector<std::string_view>& candidates) {
  constexpr size_t kMaxCompared = 256;
  const size_t limit = std::clamp<size_t>(name.size() / 3, 1, 4);
  const auto is_within = [](std::string_view whole, std::string_view part) {
    return whole.size() > part.size() &&
           ((whole.ends_with(part) && whole[whole.size() - part.size() - 1] == '/') ||
            (whole.starts_with(part) && whole[part.size()] == '/'));
  };
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const std::string_view candidate : candidates) {
    const size_t gap = std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size());
    const size_t distance =
        gap <= limit && name.size() <= kMaxCompared ? edit_distance(name, candidate) : limit + 1;
    if (distance <= limit) {
      ranked.emplace_back(distance, candidate);
    } else if (is_within(candidate, name) || is_within(name, candidate)) {
      ranked.emplace_back(limit + gap, candidate);
    }
  }
  std::ranges::sort(ranked);
  ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ranked.size(), kMaxSuggestions); ++i) names.emplace_back(ranked[i].second);
  return names;
}

}  // namespace thaw::frontend
