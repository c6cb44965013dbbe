#include "support.h"

#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/limits.h"

namespace thaw {

// The linker prefers this to the library's own. On so small a machine every run is quick, and libFuzzer's
// -malloc_limit_mb finds the allocations that ignore the limit.
int64_t max_tensor_bytes() { return int64_t{4} << 20; }

namespace fuzz {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  Scratch() {
    if (!mkdtemp(folder.data())) throw std::runtime_error("cannot make " + folder);
  }
  ~Scratch() { fs::remove_all(folder); }

  std::string folder = fs::temp_directory_path() / "thaw-fuzz-XXXXXX";
};

}  // namespace

std::string write_scratch(const std::string& name, std::string_view contents) {
  static const Scratch scratch;
  const fs::path path = fs::path(scratch.folder) / name;
  if (!fs::remove(path)) fs::create_directories(path.parent_path());
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  if (!file) throw std::runtime_error("cannot write " + path.string());
  std::fwrite(contents.data(), 1, contents.size(), file);
  std::fclose(file);
  return path;
}

bool succeeds(FunctionRef<void()> action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace fuzz
}  // namespace thaw

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  thaw::fuzz::succeeds([&] { thaw::fuzz::try_input({data, size}); });
  return 0;
}
