#include "harness/embedded.h"

#define THAW_EMBED(name, path)                                                                      \
  asm(".pushsection .rodata\n" #name "_begin:\n.incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char name##_begin[], name##_end[]

THAW_EMBED(thaw_peer_adapters, THAW_PEER_ADAPTERS);
THAW_EMBED(thaw_bench_page, THAW_BENCH_PAGE);

namespace thaw::harness {

std::string_view peer_adapters() { return {thaw_peer_adapters_begin, thaw_peer_adapters_end}; }

std::string_view bench_page() { return {thaw_bench_page_begin, thaw_bench_page_end}; }

}  // namespace thaw::harness
