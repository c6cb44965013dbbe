#include "tools/serve/config.h"

#include <algorithm>

#include "base/error.h"
#include "io/wire.h"
#include "tools/serve/schema.h"

// Field numbers are those of serving.proto.

namespace thaw::serve {
namespace {

void parse_policy(std::string_view policy, ModelConfig& config) {
  enum { kLatest = 100, kAll = 101, kSpecific = 102 };
  for (io::Fields choice(policy); choice.next();) {
    if (choice.number() == kLatest)
      config.version_count = std::max<int64_t>(io::integer_field(choice.bytes(), 1), 1);
    if (choice.number() == kAll) config.version_count = SIZE_MAX;
    if (choice.number() != kSpecific) continue;
    std::vector<int64_t> versions;
    for (io::Fields field(choice.bytes()); field.next();) field.append_to(versions);
    if (versions.empty())
      fail("the policy of model {} is specific, but lists no version", quote(config.name));
    config.listed_versions = {versions.begin(), versions.end()};
    config.version_count = config.listed_versions.size();
  }
}

ModelConfig parse_model_config(std::string_view message) {
  ModelConfig config{std::string(io::bytes_field(message, 1)), std::string(io::bytes_field(message, 2))};
  if (config.name.empty()) fail("a model in the config has no name");
  if (config.base_path.empty()) fail("model {} has no base_path", quote(config.name));
  if (const std::string_view platform = io::bytes_field(message, 4);
      !platform.empty() && platform != "tensorflow")
    fail("model {} has the platform {}, and only \"tensorflow\" is served", quote(config.name),
         quote(platform));
  parse_policy(io::bytes_field(message, 7), config);
  for (const std::string_view label : io::repeated_field(message, 8))
    config.labels[std::string(io::bytes_field(label, 1))] = io::integer_field(label, 2);
  return config;
}

}  // namespace

std::vector<ModelConfig> parse_model_configs(std::string_view message) {
  // An empty file is more likely to be half written than to mean that every model should go.
  const std::vector<std::string_view> lists = io::repeated_field(message, 1);
  if (lists.empty()) fail("the config has no model_config_list");
  std::vector<ModelConfig> configs;
  std::set<std::string> names;
  for (const std::string_view config : io::repeated_field(lists.back(), 1)) {
    const std::string& name = configs.emplace_back(parse_model_config(config)).name;
    if (!names.insert(name).second) fail("the config has two models named {}", quote(name));
  }
  return configs;
}

std::vector<ModelConfig> read_model_configs(const std::string& path) {
  return parse_model_configs(read_text_message(path, "ModelServerConfig"));
}

BatchingParameters read_batching_parameters(const std::string& path) {
  const std::string message = read_text_message(path, "BatchingParameters");
  const auto number = [&](int field, std::string_view name, int64_t fallback, int64_t least,
                          int64_t most = INT32_MAX) {
    const std::vector<std::string_view> given = io::repeated_field(message, field);
    const int64_t value = given.empty() ? fallback : io::integer_field(given[0], 1);
    if (value < least || value > most)
      fail("{} in {} is {}, and must be from {} to {}", name, quote(path), value, least, most);
    return value;
  };
  BatchingParameters parameters;
  int64_t& size = parameters.max_batch_size;
  size = number(1, "max_batch_size", size, 1);
  if (const bool splits = io::integer_field(io::bytes_field(message, 8), 1); splits)
    size = number(9, "max_execution_batch_size", size, 1, size);
  parameters.timeout = std::chrono::microseconds(number(2, "batch_timeout_micros", 0, 0));
  parameters.max_waiting_rows = size * number(3, "max_enqueued_batches", 10, 1);
  parameters.threads = static_cast<int>(number(4, "num_batch_threads", parameters.threads, 1, kMaxThreads));
  std::vector<int64_t>& allowed = parameters.allowed_sizes;
  for (io::Fields field(message); field.next();) {
    if (field.number() == 6) field.append_to(allowed);
  }
  if (!allowed.empty() && (allowed[0] < 1 || !std::ranges::is_sorted(allowed) || allowed.back() != size))
    fail("allowed_batch_sizes in {} must rise, and end at the largest batch's size, {}", quote(path), size);
  return parameters;
}

std::string read_metrics_path(const std::string& path) {
  const std::string message = read_text_message(path, "MonitoringConfig");
  const std::string_view prometheus = io::bytes_field(message, 1), place = io::bytes_field(prometheus, 2);
  if (!io::integer_field(prometheus, 1)) return "";
  return place.empty() ? kDefaultMetricsPath : std::string(place);
}

transport::Tls read_tls(const std::string& path) {
  const std::string message = read_text_message(path, "SSLConfig");
  const auto pem = [&](int field, std::string_view name, bool is_needed) {
    const std::string_view text = io::bytes_field(message, field);
    if (is_needed && text.find("-----BEGIN") == std::string_view::npos)
      fail("{} in {} is not PEM text\ngive the file's contents, with \\n between its lines, and not its path",
           name, quote(path));
    return std::string(text);
  };
  const bool verifies = io::integer_field(message, 4);
  return {pem(1, "server_key", true), pem(2, "server_cert", true), pem(3, "custom_ca", verifies), verifies};
}

}  // namespace thaw::serve
