#include "data/names.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace thaw::data {
namespace {

bool precedes(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::lexicographical_compare(bare_name(a), bare_name(b), {}, lower, lower);
}

}  // namespace

std::string_view bare_name(std::string_view name) {
  return name.ends_with(":0") ? name.substr(0, name.size() - 2) : name;
}

Names::Names(std::vector<std::string> names) : names_(std::move(names)), sorted_(names_.size()) {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, [&](size_t a, size_t b) { return precedes(names_[a], names_[b]); });
}

std::span<const size_t> Names::alike(std::string_view wanted) const {
  const auto first =
      std::ranges::partition_point(sorted_, [&](size_t i) { return precedes(names_[i], wanted); });
  return {first, std::find_if(first, sorted_.end(), [&](size_t i) { return precedes(wanted, names_[i]); })};
}

std::optional<size_t> Names::find(std::string_view wanted) const {
  const std::span<const size_t> candidates = alike(wanted);
  if (candidates.size() <= 1) return candidates.empty() ? std::nullopt : std::optional(candidates[0]);
  const auto is_exact = [&](size_t i) { return bare_name(names_[i]) == bare_name(wanted); };
  if (std::ranges::count_if(candidates, is_exact) != 1)
    fail("the name {} is there more than once\nrename all but one", quote(wanted));
  return *std::ranges::find_if(candidates, is_exact);
}

void Names::fail_as_missing(std::string_view place, std::string_view kind, std::string_view wanted) const {
  constexpr size_t kMostShown = 20;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(size(), kMostShown); ++i) shown.push_back(quote(names_[i]));
  if (size() > kMostShown) shown.emplace_back("...");
  fail("{} has no {} {}\nit has {}", place, kind, quote(wanted), shown.empty() ? "none" : join(shown, ", "));
}

}  // namespace thaw::data
