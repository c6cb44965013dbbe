#pragma once

// The data sets that are known by name.

#include <array>
#include <string>
#include <string_view>

#include "train/dataset/stored.h"

namespace thaw::train {

inline constexpr std::array kPublishedFiles = {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz",
                                               "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"};

struct PublishedData {
  std::string_view name;
  std::string_view url;  // Of their folder.
  std::array<std::string_view, kPublishedFiles.size()> sha256;
};

// Null for an unknown name.
const PublishedData* find_published_data(std::string_view name);

// Downloads the files that the cache lacks.
StoredData read_published_data(const PublishedData& source, const std::string& cache);

}  // namespace thaw::train
