#pragma once

// Keeps the catalog in step with the config file and the base paths.

#include "tools/serve/catalog.h"
#include "tools/serve/server.h"

namespace thaw::serve {

// Says when so many seconds have passed again. Unless they are positive, they never do.
struct Interval {
  bool is_due();

  double seconds;
  Clock::time_point start = Clock::now();
};

class Watcher {
 public:
  static constexpr std::chrono::milliseconds kTick{100};

  // Loads what there is.
  Watcher(const Flags& flags, Catalog& catalog, std::function<void(const std::string&)> report);

  // False after a signal to stop. Throws if a model has used up its retries.
  bool wait_for_every_model();

  // Does whatever is due.
  void tick();

 private:
  void reread_config();

  const Flags& flags_;
  Catalog& catalog_;
  const std::function<void(const std::string&)> report_;
  std::vector<ModelConfig> configs_;
  Interval config_poll_, version_poll_;
  std::string complaint_;  // The last one, so as not to repeat it.
};

}  // namespace thaw::serve
