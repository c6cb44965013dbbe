#include "tools/serve/catalog.h"

#include <ranges>
#include <thread>

#include "base/text.h"

namespace thaw::serve {
namespace {

constexpr size_t kLongestHistory = 100;

bool has_same_source(const std::optional<ModelConfig>& old, const ModelConfig& config) {
  return old && old->base_path == config.base_path;
}

std::string why_there_is_no_candidate(const ModelConfig& config) {
  const std::string path = quote(config.base_path);
  if (!config.listed_versions.empty())
    return fmt::format("the base path {} has no folder for a version that the policy lists", path);
  if (Fingerprint(config.base_path).files.empty())
    return fmt::format("the base path {} has no numbered folder, such as 1", path);
  return fmt::format(
      "the base path {} is itself a model; move that into a numbered folder, or give it as MODEL", path);
}

VersionFolders candidates_of(const ModelConfig& config) {
  if (!config.has_version_folders) return {{1, config.base_path}};
  VersionFolders folders = version_folders_in(config.base_path);
  if (!config.listed_versions.empty())
    std::erase_if(folders,
                  [&](const auto& folder) { return !config.listed_versions.contains(folder.first); });
  return folders;
}

}  // namespace

void Catalog::configure(const std::vector<ModelConfig>& configs, Newcomers newcomers) {
  for (const ModelConfig& config : configs) {
    if (config.base_path.find("://") != std::string::npos)
      refuse(Code::Unimplemented, "the base path {} is not a local folder; mount it or copy it to one",
             quote(config.base_path));
  }
  const std::lock_guard turn(turn_);
  std::map<std::string, Versions> chosen;
  const auto entry_of = [&](const std::string& name) -> Entry& {
    const std::lock_guard lock(mutex_);
    return entries_[name];
  };
  try {
    for (const ModelConfig& config : configs) {
      Entry& entry = entry_of(config.name);
      const Versions& versions = chosen[config.name] = choose(entry, config);
      if (versions.empty() && entry.config != config &&
          (newcomers == Newcomers::MustLoad || !entry.versions.empty()))
        refuse(entry.shortfall.status.code, "model {} has no version to serve: {}", quote(config.name),
               entry.shortfall.status.message);
      check_labels(entry, config, versions);
    }
  } catch (...) {
    for (auto& [name, entry] : entries_) publish(entry, entry.config, entry.versions);
    throw;
  }
  for (auto& [name, entry] : entries_) {
    const auto config = std::ranges::find(configs, name, &ModelConfig::name);
    publish(entry, config == configs.end() ? std::nullopt : std::optional(*config), std::move(chosen[name]));
  }
}

void Catalog::refresh() {
  const std::lock_guard turn(turn_);
  for (auto& [name, entry] : entries_) {
    if (entry.config && entry.config->has_version_folders)
      publish(entry, entry.config, choose(entry, *entry.config));
  }
}

// The highest versions that load, so that a broken one leaves its place to the one before it.
Catalog::Versions Catalog::choose(Entry& entry, const ModelConfig& config) {
  VersionFolders candidates;
  Shortfall shortfall{status_of([&] { candidates = candidates_of(config); })};
  const bool is_readable = shortfall.status.ok();
  if (is_readable && candidates.empty())
    shortfall.status = {Code::NotFound, why_there_is_no_candidate(config)};
  if (std::exchange(entry.complaint, shortfall.status.message) != shortfall.status.message &&
      !shortfall.status.ok())
    settings_.report(fmt::format("model {}: {}", quote(config.name), entry.complaint));

  Versions chosen;
  for (const auto& [version, folder] : candidates) {
    if (chosen.size() == config.version_count) break;
    if (std::optional<Loaded> loaded = try_load(entry, config, version, folder))
      chosen[version] = std::move(*loaded);
  }
  std::erase_if(entry.failures, [&](const auto& failure) { return !candidates.contains(failure.first); });
  if (!candidates.empty()) {
    const auto& [version, folder] = *candidates.begin();
    const auto failure = entry.failures.find(version);
    shortfall = failure == entry.failures.end()
                    ? Shortfall{{Code::Unavailable, fmt::format("{} is still being written", quote(folder))}}
                    : Shortfall{failure->second.status, !may_retry(failure->second)};
  }
  const std::lock_guard lock(mutex_);
  entry.shortfall = shortfall;
  // Only to take every version away unloads a model. A share that has dropped out does not.
  const bool is_at_fault = chosen.empty() && (!is_readable || !candidates.empty());
  return is_at_fault && has_same_source(entry.config, config) &&
                 entry.config->listed_versions == config.listed_versions
             ? entry.versions
             : chosen;
}

// What is served already stands in for a folder that has changed and does not load.
std::optional<Catalog::Loaded> Catalog::try_load(Entry& entry, const ModelConfig& config, int64_t version,
                                                 const std::string& folder) {
  const auto served = entry.versions.find(version);
  const bool is_served = served != entry.versions.end();
  const std::optional<Loaded> current =
      is_served && has_same_source(entry.config, config) ? std::optional(served->second) : std::nullopt;
  const Fingerprint files = config.has_version_folders ? Fingerprint(folder) : Fingerprint();
  if (is_served && served->second.files == files && (current || !files.files.empty())) return served->second;
  if (const auto failure = entry.failures.find(version); failure != entry.failures.end()) {
    const bool is_due =
        may_retry(failure->second) && Clock::now() >= failure->second.latest + settings_.retry_interval;
    if (failure->second.files == files && !is_due) return current;
    if (failure->second.files != files) entry.failures.erase(failure);
  }
  const auto has_changed = [&] { return config.has_version_folders && Fingerprint(folder) != files; };
  if (config.has_version_folders && files.idle_seconds < settings_.settling_time.count()) {
    std::this_thread::sleep_for(settings_.settling_time);
    if (has_changed()) return current;
  }

  if (!is_served) record(entry, {version, VersionState::Loading});
  Loaded loaded{nullptr, files};
  const auto load = [&] {
    loaded.servable = settings_.loader.load(config.name, version, folder, entry.recent);
  };
  // The one model that the command names is not retried, so its whole error is the command's.
  const Status status = config.has_version_folders ? status_of(load) : (load(), Status());
  if (has_changed()) return current;
  if (status.ok()) {
    entry.failures.erase(version);
    return loaded;
  }
  Failure& failure = entry.failures[version];
  failure = {files, status, failure.count + 1, Clock::now()};
  if (!is_served) record(entry, {version, VersionState::End, status});
  settings_.report(
      fmt::format("model {}: version {} cannot be loaded: {}", quote(config.name), version, status.message));
  return current;
}

void Catalog::check_labels(const Entry& entry, const ModelConfig& config, const Versions& chosen) const {
  for (const auto& [label, version] : config.labels) {
    const bool is_in_use = entry.config && entry.config->labels.contains(label);
    if (chosen.contains(version) ||
        (is_in_use ? entry.config->labels.at(label) == version : settings_.allows_labels_of_absent_versions))
      continue;
    refuse(Code::FailedPrecondition, "the label {} of model {} names version {}, which is not available",
           quote(label), quote(config.name), version);
  }
}

void Catalog::publish(Entry& entry, const std::optional<ModelConfig>& config, Versions chosen) {
  {
    const std::lock_guard lock(mutex_);
    entry.config = config;
    entry.versions.swap(chosen);
    for (auto& [version, status] : entry.history) {
      if (status.state == VersionState::Available) status.state = VersionState::Unloading;
      if (status.state == VersionState::Loading) status.state = VersionState::End;
    }
    for (const auto& [version, loaded] : entry.versions)
      entry.history[version] = {version, VersionState::Available};
  }
  if (!config) entry.recent = std::make_shared<RecentQueries>();
  const auto is_among = [](const Versions& versions, int64_t version, const Loaded& loaded) {
    return versions.contains(version) && versions.at(version).servable == loaded.servable;
  };
  for (const auto& [version, loaded] : entry.versions) {
    if (!is_among(chosen, version, loaded))
      settings_.report(fmt::format("model {}: serving version {}", quote(config->name), version));
  }
  for (const auto& [version, loaded] : chosen) {
    if (!is_among(entry.versions, version, loaded)) retired_.push_back(loaded.servable);
  }
}

void Catalog::record(Entry& entry, VersionStatus status) {
  const std::lock_guard lock(mutex_);
  for (auto oldest = entry.history.end();
       entry.history.size() >= kLongestHistory && oldest != entry.history.begin();) {
    if ((--oldest)->second.state == VersionState::End) oldest = entry.history.erase(oldest);
  }
  entry.history[status.version] = std::move(status);
}

void Catalog::collect() {
  const std::unique_lock turn(turn_, std::try_to_lock);
  if (!turn) return;
  std::erase_if(retired_, [&](const std::shared_ptr<Servable>& servable) {
    if (servable.use_count() > 1) return false;
    const std::lock_guard lock(mutex_);
    VersionStatus& status = entries_[servable->name].history[servable->version];
    if (status.state == VersionState::Unloading) status.state = VersionState::End;
    return true;
  });
}

std::shared_ptr<Servable> Catalog::find(const ModelSpec& spec) const {
  if (spec.name.empty()) fail("the request names no model");
  std::optional<int64_t> version = spec.version;
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(spec.name); found != entries_.end() && found->second.config) {
    const Entry& entry = found->second;
    if (!spec.label.empty()) {
      const auto label = entry.config->labels.find(spec.label);
      if (label == entry.config->labels.end())
        fail("Unrecognized servable version label: {}", printable(spec.label));
      version = label->second;
    }
    const auto loaded = version ? entry.versions.find(*version) : entry.versions.begin();
    if (loaded != entry.versions.end()) return loaded->second.servable;
  }
  // Clients match these words.
  if (version)
    refuse(Code::NotFound, "Servable not found for request: Specific({}, {})", printable(spec.name),
           *version);
  refuse(Code::NotFound, "Servable not found for request: Latest({})", printable(spec.name));
}

std::vector<VersionStatus> Catalog::statuses(const ModelSpec& spec) const {
  std::vector<VersionStatus> statuses;
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(spec.name); found != entries_.end()) {
    for (const auto& [version, status] : found->second.history) {
      if (version == spec.version.value_or(version)) statuses.push_back(status);
    }
  }
  if (!statuses.empty()) return statuses;
  if (spec.version)
    refuse(Code::NotFound, "Could not find version {} of model {}", *spec.version, printable(spec.name));
  refuse(Code::NotFound, "Could not find any versions of model {}", printable(spec.name));
}

std::vector<Catalog::Listed> Catalog::listing() const {
  std::vector<Listed> models;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    const auto versions = std::views::keys(entry.versions);
    if (entry.config) models.push_back({*entry.config, {versions.begin(), versions.end()}});
  }
  return models;
}

Catalog::Shortfall Catalog::shortfall() const {
  Shortfall worst;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (!entry.config || !entry.versions.empty() || worst.is_final) continue;
    worst = entry.shortfall;
    worst.status.message =
        fmt::format("model {} has no version to serve: {}", quote(name), worst.status.message);
  }
  return worst;
}

}  // namespace thaw::serve
