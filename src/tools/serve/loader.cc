#include "tools/serve/loader.h"

#include "base/stop.h"
#include "io/file.h"
#include "runtime/thread_pool.h"
#include "tools/serve/version_folders.h"

namespace thaw::serve {

std::shared_ptr<Servable> Loader::load(const std::string& name, int64_t version, const std::string& folder,
                                       std::shared_ptr<RecentQueries> recent) const {
  const runtime::BusyThread busy;
  std::shared_ptr<Servable> servable;
  run_stoppably(options.stop, [&] {
    servable = std::make_shared<Servable>(name, version, model_in(folder), options);
    if (const std::string own = folder + "/batching_params.pbtxt"; !reads_batching_from_folders) {
      servable->batching = batching;
    } else if (io::stamp_of(own)) {
      servable->batching = read_batching_parameters(own);
    }
    servable->recent = recent;
    if (!warms_up) return;
    const auto start = Clock::now();
    replay_recorded_requests(servable, folder, warmup_iterations);
    rehearse(*servable, options.stop);
    if (metrics) metrics->add(Metric::WarmupLatency, {folder, "OK"}, microseconds_since(start));
  });
  return servable;
}

}  // namespace thaw::serve
