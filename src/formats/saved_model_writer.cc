#include "formats/saved_model_writer.h"

#include <filesystem>
#include <set>

#include "formats/atomic_folder.h"

namespace thaw::formats {

namespace fs = std::filesystem;

bool is_only_saved_model(const std::string& folder) {
  const std::set<std::string> parts = {
      "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb", "variables",
      "assets",         "assets.extra",      "debug"};
  std::error_code error, ignored;
  bool has_graph = false;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!parts.contains(entry.path().filename())) return false;
    has_graph |= entry.path().stem() == "saved_model";
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(fs::path(folder) / "variables", ignored)) {
    if (entry.path().stem() != "variables") return false;
  }
  return has_graph;
}

void check_saved_model_folder(const std::string& folder) {
  const AtomicFolder trial(folder, is_only_saved_model);
}

}  // namespace thaw::formats
