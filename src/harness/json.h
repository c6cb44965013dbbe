#pragma once

// Every JSON file of the harness. docs/checking.md describes them. Each has a version, and readers take all
// versions up to their own.

#include <string>
#include <vector>

#include "harness/bench.h"
#include "harness/case_folder.h"
#include "harness/check.h"

namespace thaw::harness {

std::string json_string(const std::string& text);

// case.json holds all of a recording but its tensors.
std::string case_json(const Recording& recording);
Recording read_case_json(const std::string& path);

std::string check_json(const std::vector<CheckResult>& results);

std::string bench_json(const BenchReport& report);

// Only as much of it as a baseline needs.
BenchReport read_bench_json(const std::string& path);

// The profiles in the Trace Event Format, which Perfetto opens.
std::string trace_json(const BenchReport& report);

}  // namespace thaw::harness
