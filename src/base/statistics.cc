#include "base/statistics.h"

#include <ctime>

namespace thaw {

double monotonic_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

Profile median_profile(const std::vector<Profile>& runs) {
  std::vector<const Profile*> alike;
  for (const Profile& run : runs) {
    if (std::ranges::equal(run, runs.front(), {}, &StepProfile::name, &StepProfile::name))
      alike.push_back(&run);
  }
  Profile median;
  for (size_t i = 0; !runs.empty() && i < runs.front().size(); ++i) {
    std::vector<double> seconds, flops;  // A loop's count of iterations may vary, and both with it.
    for (const Profile* run : alike) {
      seconds.push_back((*run)[i].seconds);
      flops.push_back((*run)[i].flops);
    }
    if (quantile(seconds, 1) == 0 && quantile(flops, 1) == 0) continue;
    StepProfile& step = median.emplace_back(runs.front()[i]);
    step.seconds = quantile(seconds, 0.5);
    step.flops = quantile(flops, 0.5);
  }
  return median;
}

}  // namespace thaw
