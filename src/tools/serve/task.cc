#include "tools/serve/task.h"

#include "tools/serve/metrics.h"

namespace thaw::serve {

void Task::run_alone() const {
  NamedTensors results;
  const Status status = status_of([&] {
    if (is_abandoned()) refuse(Code::DeadlineExceeded, "nobody waits for the query");
    const auto start = Clock::now();
    results = servable->run(*query, {.cancelled = is_abandoned});
    // A reply that is large is slow to write.
    if (bytes_in(results) <= kSmallMessageBytes)
      servable->pace_of(*query->signature).note(request_bytes, microseconds_since(start));
  });
  finish(status, std::move(results));
}

bool Task::run_if_brief() const {
  constexpr double kPatienceSeconds = 0.001;
  Pace& pace = servable->pace_of(*query->signature);
  if (!pace.is_brief(request_bytes)) return false;
  std::optional<NamedTensors> results;
  const auto start = Clock::now();
  status_of([&] { results = servable->run_read_only(*query, {kPatienceSeconds}); });
  pace.note(request_bytes, microseconds_since(start));
  if (!results || bytes_in(*results) > kSmallMessageBytes) return false;
  finish({}, std::move(*results));
  return true;
}

}  // namespace thaw::serve
