#pragma once

// Which versions of which models are served. A change is prepared in full, and then published at one stroke;
// a request keeps the version that it found, so none is lost meanwhile.

#include "tools/serve/loader.h"
#include "tools/serve/version_folders.h"

namespace thaw::serve {

struct ModelSpec {
  std::string name;
  std::optional<int64_t> version;
  std::string label;
  std::string signature;
};

// The protocol's numbers.
enum class VersionState { Loading = 20, Available = 30, Unloading = 40, End = 50 };

struct VersionStatus {
  int64_t version;
  VersionState state;
  Status status;
};

struct CatalogSettings {
  Loader loader;
  double retries = 5;  // Of a version that has not changed. Negative means for ever.
  std::chrono::duration<double> retry_interval{60};
  std::chrono::duration<double> settling_time{
      0.5};  // For which a folder must stand still before it is loaded.
  bool allows_labels_of_absent_versions = false;
  std::function<void(const std::string&)> report = [](const std::string&) {};
};

// Thread-safe. Those that change it take turns, and do not hold up those that read it.
class Catalog {
 public:
  explicit Catalog(CatalogSettings settings) : settings_(std::move(settings)) {}

  // Whether a model that has not been served yet may be taken on before any version of it loads.
  enum class Newcomers { MayWait, MustLoad };

  // Replaces the whole config, once its models have been loaded. If it throws, nothing has changed. It throws
  // rather than leave a model that is being served without a version.
  void configure(const std::vector<ModelConfig>& configs, Newcomers newcomers = Newcomers::MayWait);

  // Follows what has happened in the base paths.
  void refresh();

  // Frees the versions that are no longer served, once their last requests are done.
  void collect();

  std::shared_ptr<Servable> find(const ModelSpec& spec) const;

  // The highest first.
  std::vector<VersionStatus> statuses(const ModelSpec& spec) const;

  struct Listed {
    ModelConfig config;
    std::vector<int64_t> versions;  // Those that are served, the highest first.
  };
  std::vector<Listed> listing() const;

  // Why some model has no version to serve. It is final if that model has used up its retries.
  struct Shortfall {
    Status status;
    bool is_final = false;
  };
  Shortfall shortfall() const;

 private:
  struct Loaded {
    std::shared_ptr<Servable> servable;
    Fingerprint files;
  };
  using Versions = std::map<int64_t, Loaded, std::greater<>>;

  struct Failure {
    Fingerprint files;
    Status status;
    int count = 0;
    Clock::time_point latest;
  };

  // All that is written under both locks may be read under either.
  struct Entry {
    std::optional<ModelConfig> config;  // Empty once the model has been dropped.
    Versions versions;
    std::map<int64_t, VersionStatus, std::greater<>> history;
    Shortfall shortfall;

    std::map<int64_t, Failure> failures;  // Under `turn_` alone, as is the next.
    std::string complaint;                // The last one about the base path, so as not to repeat it.
    std::shared_ptr<RecentQueries> recent = std::make_shared<RecentQueries>();
  };

  Versions choose(Entry& entry, const ModelConfig& config);
  std::optional<Loaded> try_load(Entry& entry, const ModelConfig& config, int64_t version,
                                 const std::string& folder);
  bool may_retry(const Failure& failure) const {
    return settings_.retries < 0 || failure.count <= settings_.retries;
  }
  void check_labels(const Entry& entry, const ModelConfig& config, const Versions& chosen) const;
  void publish(Entry& entry, const std::optional<ModelConfig>& config, Versions chosen);
  void record(Entry& entry, VersionStatus status);

  const CatalogSettings settings_;
  std::mutex turn_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
  std::vector<std::shared_ptr<Servable>> retired_;  // Under `turn_`.
};

}  // namespace thaw::serve
