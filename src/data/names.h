#pragma once

// The names of a table's columns, an archive's arrays or an object's keys.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::data {

// Without the ":0" of a tensor's name.
std::string_view bare_name(std::string_view name);

// A ":0" does not count, and the case of letters only where two names differ in nothing else.
class Names {
 public:
  Names() = default;
  explicit Names(std::vector<std::string> names);

  size_t size() const { return names_.size(); }
  bool empty() const { return names_.empty(); }
  const std::string& operator[](size_t position) const { return names_[position]; }

  bool has(std::string_view wanted) const { return !alike(wanted).empty(); }

  // Its position. Throws if it has several.
  std::optional<size_t> find(std::string_view wanted) const;

  // As in: `place` has no `kind` "wanted".
  [[noreturn]] void fail_as_missing(std::string_view place, std::string_view kind,
                                    std::string_view wanted) const;

 private:
  std::span<const size_t> alike(std::string_view wanted) const;

  std::vector<std::string> names_;
  std::vector<size_t> sorted_;  // Their positions.
};

}  // namespace thaw::data
