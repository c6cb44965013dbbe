#include "tools/serve/watcher.h"

#include <utility>

#include "tools/serve/signals.h"

namespace thaw::serve {
namespace {

std::vector<ModelConfig> configs_of(const Flags& flags) {
  if (!flags.model_config_file.empty()) return read_model_configs(flags.model_config_file);
  if (flags.model.empty()) return {{flags.model_name, flags.model_base_path}};
  return {{flags.model_name, flags.model, is_base_path(flags.model)}};
}

}  // namespace

bool Interval::is_due() {
  if (!(seconds > 0 && microseconds_since(start) >= 1e6 * seconds)) return false;
  start = Clock::now();
  return true;
}

Watcher::Watcher(const Flags& flags, Catalog& catalog, std::function<void(const std::string&)> report)
    : flags_(flags),
      catalog_(catalog),
      report_(std::move(report)),
      configs_(configs_of(flags)),
      config_poll_{flags.model_config_file.empty() ? 0 : flags.model_config_file_poll_wait_seconds},
      version_poll_{flags.file_system_poll_wait_seconds} {
  catalog.configure(configs_);
}

bool Watcher::wait_for_every_model() {
  // Even a server that does not poll must see a copy finish, and retry what failed.
  Interval retry{1};
  for (Catalog::Shortfall lack; !(lack = catalog_.shortfall()).status.ok();) {
    if (wait_for_stop(kTick)) return false;
    if (lack.is_final) fail("{}", lack.status.message);
    if (retry.is_due()) catalog_.refresh();
    tick();
  }
  return !is_stop_requested();
}

void Watcher::tick() {
  if (config_poll_.is_due()) reread_config();
  if (version_poll_.is_due()) catalog_.refresh();
  catalog_.collect();
}

void Watcher::reread_config() {
  const Status status = status_of([&] {
    std::vector<ModelConfig> configs = configs_of(flags_);
    if (configs != configs_) catalog_.configure(configs);
    configs_ = std::move(configs);
  });
  if (std::exchange(complaint_, status.message) != status.message && !status.ok())
    report_("the config stays as it was: " + complaint_);
}

}  // namespace thaw::serve
