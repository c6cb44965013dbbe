#pragma once

// Files that travel inside the program, so that it works wherever it is copied.

#include <string_view>

namespace thaw::harness {

// peers/*.py as a zip archive, which Python runs as it is.
std::string_view peer_adapters();

// bench_page.html.
std::string_view bench_page();

}  // namespace thaw::harness
