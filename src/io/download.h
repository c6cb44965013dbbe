#pragma once

// Files from the web, kept in a cache.

#include <string>

namespace thaw::io {

struct Download {
  std::string url;
  std::string sha256;  // Optional.
};

bool is_downloaded(const Download& source, const std::string& cache);

// The folder in `cache` that holds the URL's file, or what the archive unpacks to. It is named after the
// whole URL and the checksum, and appears whole or not at all. Progress goes to standard error.
std::string download(const Download& source, const std::string& cache);

}  // namespace thaw::io
