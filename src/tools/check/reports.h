#pragma once

// Reports for other programs. Names from a model or a manifest stay text in each.

#include <string>
#include <vector>

#include "tools/check/check.h"

namespace thaw::tools {

// What else there is to say about a case, after its status and reason: a line each.
std::vector<std::string> details_of(const CheckResult& result);

std::string junit_xml(const std::string& suite, const std::vector<CheckResult>& results);

// Milliseconds per call, under tf2onnx's columns and one for Thaw. An engine that did not run has 0.
std::string perf_csv(const std::vector<CheckResult>& results);

}  // namespace thaw::tools
