#include "tools/bench/baseline.h"

#include "base/error.h"
#include "base/text.h"

namespace thaw::tools {
namespace {

const Measurement* find_measured(const BenchRun& run, const Measurement& like) {
  for (const Measurement& one : run.measurements) {
    if (one.engine == like.engine && one.version == like.version && one.problem.empty()) return &one;
  }
  return nullptr;
}

// A machine's speed drifts. Where one version of a peer ran both times, Thaw is measured against that.
Change change_between(const BenchRun& before, const BenchRun& now, double allowed) {
  Change change{.setting = fmt::format("{}, {} threads", now.feeds, now.threads)};
  const std::vector<double>& old_times = before.measurements.front().round_medians;
  const std::vector<double>& new_times = now.measurements.front().round_medians;
  Spread old_cost = spread_of(old_times), new_cost = spread_of(new_times);
  for (const Measurement& peer : now.measurements) {
    const Measurement* earlier = find_measured(before, peer);
    if (!peer.ratio || !earlier) continue;
    change.yardstick = peer.engine;
    old_cost = ratio_of(old_times, earlier->round_medians);
    new_cost = ratio_of(new_times, peer.round_medians);
    break;
  }
  change.factor = new_cost.median / old_cost.median;
  change.regressed = change.factor > 1 + allowed && new_cost.low > old_cost.median;
  return change;
}

}  // namespace

std::vector<Change> changes_since(const BenchReport& baseline, const BenchReport& report, double allowed) {
  std::vector<Change> changes;
  for (const BenchRun& now : report.runs) {
    for (const BenchRun& before : baseline.runs) {
      if (before.feeds == now.feeds && before.threads == now.threads)
        changes.push_back(change_between(before, now, allowed));
    }
  }
  if (changes.empty()) {
    fail("the baseline has no run with these inputs and threads\nits first is {}, {} threads",
         printable(baseline.runs.at(0).feeds), baseline.runs.at(0).threads);
  }
  return changes;
}

}  // namespace thaw::tools
