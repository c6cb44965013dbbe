#pragma once

// From a version's folder to a servable that is whole and warm.

#include "tools/serve/metrics.h"
#include "tools/serve/warmup.h"

namespace thaw::serve {

struct Loader {
  std::shared_ptr<Servable> load(const std::string& name, int64_t version, const std::string& folder,
                                 std::shared_ptr<RecentQueries> recent) const;

  LoadOptions options;
  bool warms_up = true;
  int warmup_iterations = 1;
  std::optional<BatchingParameters> batching;
  bool reads_batching_from_folders = false;
  Metrics* metrics = nullptr;
};

}  // namespace thaw::serve
