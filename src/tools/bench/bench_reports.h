#pragma once

// The files that `thaw bench` writes. docs/checking.md describes them.

#include "tools/bench/bench.h"

namespace thaw::tools {

std::string bench_json(const BenchReport& report);

// Only as much of it as a baseline needs.
BenchReport read_bench_json(const std::string& path);

// The profiles in the Trace Event Format, which Perfetto opens.
std::string trace_json(const BenchReport& report);

// One page that needs no other file.
std::string bench_html(const BenchReport& report);

}  // namespace thaw::tools
