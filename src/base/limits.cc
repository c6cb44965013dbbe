#include "base/limits.h"

#include <unistd.h>

namespace thaw {

int64_t max_tensor_bytes() {
  static const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace thaw
