#include "formats/saved_model_folder.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "formats/atomic_folder.h"

namespace thaw::formats {
namespace {

namespace fs = std::filesystem;

// All that TensorFlow puts in a SavedModel. A folder's name ends in a slash.
constexpr const char* kParts[] = {"saved_model.pb",
                                  "saved_model.pbtxt",
                                  "fingerprint.pb",
                                  "keras_metadata.pb",
                                  "assets/*",
                                  "assets.extra/*",
                                  "debug/",
                                  "debug/saved_model_debug_info.pb",
                                  "variables/",
                                  "variables/variables.index",
                                  "variables/variables.data-*-of-[0-9][0-9][0-9][0-9][0-9]"};

}  // namespace

bool is_only_saved_model(const std::string& folder) {
  std::error_code error, ignored;
  bool has_graph = false;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    const std::string name =
        entry->path().lexically_relative(folder).string() + (entry->is_directory(ignored) ? "/" : "");
    if (std::ranges::none_of(kParts, [&](const char* part) { return fnmatch(part, name.c_str(), 0) == 0; }))
      return false;
    has_graph |= name.starts_with("saved_model.");
  }
  return has_graph && !error;
}

void check_saved_model_folder(const std::string& folder) {
  const AtomicFolder trial(folder, is_only_saved_model);
}

}  // namespace thaw::formats
