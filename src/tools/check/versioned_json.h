#pragma once

// What the tools' JSON files have in common. Each has a version, and readers take all versions up to their
// own.

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/function_ref.h"
#include "io/file.h"

namespace thaw::tools {

using Json = nlohmann::ordered_json;

inline constexpr int kVersion = 1;

// A node's name need not be valid UTF-8.
inline std::string text_of(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + (indent < 0 ? "" : "\n");
}

inline void read_versioned(const std::string& path, const char* what, FunctionRef<void(const Json&)> read) {
  try {
    const Json json = Json::parse(io::read_text_file(path));
    if (const int version = json.at("version"); version > kVersion) {
      fail("{} has version {}, and this Thaw reads up to {}\nupgrade Thaw", quote(path), version, kVersion);
    }
    read(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{} is not {}: {}", quote(path), what, message.substr(message.find("] ") + 2));
  }
}

// JSON has no infinity.
inline double finite(double error) {
  return std::isfinite(error) ? error : std::numeric_limits<double>::max();
}

}  // namespace thaw::tools
