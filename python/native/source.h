#pragma once

// A model's path and options, as Python gives them.

#include <filesystem>

#include "thaw/devices.h"

namespace thaw::python {

using Names = std::vector<std::string>;
using Path = std::filesystem::path;

struct Source {
  Source(const Path& path, const std::string& signature, const std::optional<Names>& tags,
         const std::optional<Path>& checkpoint, const std::string& device, int threads,
         std::string_view precision, const Names& boards, bool strict,
         const std::optional<std::function<void(const std::string&)>>& report,
         const std::vector<Path>& op_libraries, const std::vector<Path>& allowed_paths, bool fold_constants)
      : path(path),
        options{
            .signature = signature,
            .tags = tags,
            .checkpoint = checkpoint.value_or(""),
            .device = {device, threads, parse_precision(precision), boards, strict, report.value_or(nullptr)},
            .op_libraries = Names(op_libraries.begin(), op_libraries.end()),
            .allowed_paths = Names(allowed_paths.begin(), allowed_paths.end()),
            .fold_constants = fold_constants} {}

  std::string path;
  LoadOptions options;
};

}  // namespace thaw::python
