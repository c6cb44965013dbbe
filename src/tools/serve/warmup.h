#pragma once

// Running a new version before any client does.

#include <deque>

#include "tools/serve/servable.h"

namespace thaw::serve {

// A few of the queries that a model has lately answered, each of other shapes. Thread-safe.
class RecentQueries {
 public:
  void note(const Query& query);

  // As a version of the model would have them now. Those of a signature that it lacks are left out.
  std::vector<Query> for_version(const Servable& servable) const;

 private:
  struct Kept {
    std::string signature;
    NamedTensors feeds;
    std::vector<std::string> outputs;
  };

  mutable std::mutex mutex_;
  std::deque<Kept> kept_;
};

// One example of zeros for each required input, if their types are known and they are small enough.
std::optional<NamedTensors> zeros_for(const std::vector<TensorSpec>& inputs, int64_t most_elements);

// Runs the requests in the folder's assets.extra/tf_serving_warmup_requests. Throws if any fails.
void replay_recorded_requests(const std::shared_ptr<Servable>& servable, const std::string& folder,
                              int iterations);

// Compiles the default signature and the recent queries. Throws if Thaw cannot run the former.
void rehearse(Servable& servable, const StopCondition& stop);

}  // namespace thaw::serve
