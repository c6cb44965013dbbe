#include "io/overwrite_guard.h"

#include <atomic>
#include <map>

#include "base/error.h"
#include "io/file.h"

namespace thaw::io {
namespace {

// Whether each has turned out to be an input.
std::map<FileStamp::Identity, std::atomic<bool>> reserved;

std::atomic<bool>* find_reserved(const std::string& path) {
  const std::optional<FileStamp> stamp = reserved.empty() ? std::nullopt : stamp_of(path);
  const auto found = stamp ? reserved.find(stamp->identity) : reserved.end();
  return found == reserved.end() ? nullptr : &found->second;
}

}  // namespace

void reserve_for_result(const std::string& path) {
  for (const std::string& file : files_at(path)) {
    if (const std::optional<FileStamp> stamp = stamp_of(file)) reserved[stamp->identity];
  }
}

void note_input(const std::string& path) {
  if (std::atomic<bool>* is_input = find_reserved(path)) {
    *is_input = true;
    expect_no_input(path);
  }
}

void expect_no_input(const std::string& path) {
  if (const std::atomic<bool>* is_input = find_reserved(path); is_input && *is_input)
    fail("the result would overwrite {}, which is an input\ngive it another name", quote(path));
}

}  // namespace thaw::io
