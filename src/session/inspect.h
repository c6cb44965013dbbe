#pragma once

// What `thaw inspect` reports. Nothing here runs the model or needs its stored variables to be readable.

#include <string>
#include <vector>

#include "frontends/common/report.h"

namespace thaw {

// With no `outputs`, the report is about those of Model::outputs(). Throws only if the model cannot be read
// or a name is unknown.
Report inspect(const std::string& path, const LoadOptions& options = {},
               const std::vector<std::string>& outputs = {});

std::string report_json(const Report& report);

// The program that computes the outputs, in the core IR's text form. Throws if there is a blocker.
std::string program_text(const std::string& path, const LoadOptions& options = {},
                         const std::vector<std::string>& outputs = {});

// Every TensorFlow op that Thaw runs, sorted.
std::vector<std::string> supported_ops();

}  // namespace thaw
