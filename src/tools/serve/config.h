#pragma once

// What TensorFlow Serving's config files say.

#include <chrono>
#include <map>
#include <set>
#include <string_view>

#include "base/processor.h"
#include "transport/module.h"

namespace thaw::serve {

struct ModelConfig {
  bool operator==(const ModelConfig&) const = default;

  std::string name;
  std::string base_path;
  bool has_version_folders = true;  // Otherwise the path is the model itself, as version 1.

  // The policy: so many of the highest versions, from among these if any are listed.
  size_t version_count = 1;
  std::set<int64_t> listed_versions;

  std::map<std::string, int64_t> labels;
};

// From a binary ModelServerConfig.
std::vector<ModelConfig> parse_model_configs(std::string_view message);
std::vector<ModelConfig> read_model_configs(const std::string& path);

// Sizes count rows.
struct BatchingParameters {
  int64_t max_batch_size = 1000;
  int64_t max_waiting_rows = 10'000;
  std::chrono::microseconds timeout{0};
  std::vector<int64_t> allowed_sizes;
  int threads = available_threads();
};

BatchingParameters read_batching_parameters(const std::string& path);

inline constexpr const char* kDefaultMetricsPath = "/monitoring/prometheus/metrics";

// Empty if the file turns metrics off.
std::string read_metrics_path(const std::string& path);

transport::Tls read_tls(const std::string& path);

}  // namespace thaw::serve
