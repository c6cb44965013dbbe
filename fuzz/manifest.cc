// The manifest is only read: nothing that it names is opened or downloaded.

#include "tools/check/manifest.h"

#include "support.h"

namespace thaw::fuzz {

void try_input(std::string_view input) {
  std::vector<std::string> notes;
  tools::read_manifest(write_scratch("manifest.yaml", input), notes);
}

}  // namespace thaw::fuzz
