#include "base/control_groups.h"

#include <algorithm>
#include <fstream>

#include "base/function_ref.h"

namespace thaw {
namespace {

enum class Version { One, Two };

// `limit_of` reads a group's folder, and gives a number that is not positive if it sets no limit.
std::optional<double> least_limit(const std::string& root, const std::string& controller,
                                  FunctionRef<double(const std::string& folder, Version)> limit_of) {
  std::optional<double> least;
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "NUMBER:CONTROLLER,CONTROLLER:PATH". Version 2 names no controllers.
  for (std::string number, names, path;
       std::getline(groups, number, ':') && std::getline(groups, names, ':') && std::getline(groups, path);) {
    const Version version = names.empty() ? Version::Two : Version::One;
    if (version == Version::One && ("," + names + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string mount = root + "/sys/fs/cgroup" + (version == Version::One ? "/" + controller : "");
    for (path += '/'; path.starts_with('/');) {
      path.resize(path.rfind('/'));
      if (const double limit = limit_of(mount + path, version); limit > 0)
        least = std::min(limit, least.value_or(limit));
    }
  }
  return least;
}

}  // namespace

std::optional<double> memory_quota(const std::string& root) {
  return least_limit(root, "memory", [](const std::string& folder, Version version) {
    double bytes = 0;
    std::ifstream(folder + (version == Version::One ? "/memory.limit_in_bytes" : "/memory.max")) >> bytes;
    return bytes;
  });
}

std::optional<double> processor_quota(const std::string& root) {
  return least_limit(root, "cpu", [](const std::string& folder, Version version) {
    double quota = 0, period = 0;
    if (version == Version::Two) {
      std::ifstream(folder + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "/cpu.cfs_period_us") >> period;
    }
    return period > 0 ? quota / period : 0;
  });
}

}  // namespace thaw
