#include "io/idx.h"

#include "support.h"

namespace thaw::fuzz {

void try_input(std::string_view input) { io::read_idx(write_scratch("idx", input)); }

}  // namespace thaw::fuzz
