#pragma once

// The JSON files of `thaw check` and `thaw record`. docs/checking.md describes them.

#include <string>
#include <vector>

#include "tools/check/case_folder.h"
#include "tools/check/check.h"

namespace thaw::tools {

std::string json_string(const std::string& text);

// case.json holds all of a recording but its tensors.
std::string case_json(const Recording& recording);
Recording read_case_json(const std::string& path);

std::string check_json(const std::vector<CheckResult>& results);

}  // namespace thaw::tools
