#pragma once

// The limits that a container or systemd puts on this process. Each is the least of its control group's and
// those above it, or empty if none has one. `root` is for tests.

#include <optional>
#include <string>

namespace thaw {

// In bytes.
std::optional<double> memory_quota(const std::string& root = "");

// How many processors the quota of time pays for.
std::optional<double> processor_quota(const std::string& root = "");

}  // namespace thaw
