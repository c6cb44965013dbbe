#include "io/overwrite_guard.h"

#include <utility>

#include "base/error.h"

namespace thaw::io {
namespace {

thread_local OverwriteGuard::Reserved* t_reserved = nullptr;

bool* find_reserved(const std::string& path) {
  const std::optional<FileStamp> stamp = t_reserved && !t_reserved->empty() ? stamp_of(path) : std::nullopt;
  return stamp && t_reserved->contains(stamp->identity) ? &t_reserved->at(stamp->identity) : nullptr;
}

}  // namespace

OverwriteGuard::OverwriteGuard(const std::vector<std::string>& results) {
  for (const std::string& result : results) {
    for (const std::string& file : files_at(result)) {
      if (const std::optional<FileStamp> stamp = stamp_of(file)) reserved_[stamp->identity];
    }
  }
  outer_ = std::exchange(t_reserved, &reserved_);
}

OverwriteGuard::~OverwriteGuard() { t_reserved = outer_; }

void note_input(const std::string& path) {
  if (bool* is_input = find_reserved(path)) {
    *is_input = true;
    expect_no_input(path);
  }
}

void expect_no_input(const std::string& path) {
  if (const bool* is_input = find_reserved(path); is_input && *is_input)
    fail("the result would overwrite {}, which is an input\ngive it another name", quote(path));
}

}  // namespace thaw::io
