#include "base/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>

#include "base/control_groups.h"
#include "base/error.h"
#include "base/limits.h"

namespace thaw {
namespace {

constexpr double kMegabyte = 1 << 20;

// A measurement takes a hundredth of the time that filling so much memory does.
constexpr double kBytesPerMeasurement = 16 * kMegabyte;

// The rest is left for the system, and for what is claimed between measurements.
constexpr double kUsableShare = 15.0 / 16;

thread_local double t_unmeasured = 0;

// Mapped files do not count, since the system can drop their pages.
double held_bytes() {
  double mapped = 0, resident = 0, of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  return (resident - of_files) * static_cast<double>(sysconf(_SC_PAGESIZE));
}

double usable_bytes() {
  static const double available =
      kUsableShare * std::min(static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
                              memory_quota().value_or(INFINITY));
  const char* setting = std::getenv("THAW_MAX_MEMORY_MB");
  if (!setting || !*setting) return available;
  char* end = nullptr;
  const auto megabytes = static_cast<double>(std::strtoll(setting, &end, 10));
  if (*end || megabytes <= 0)
    fail("THAW_MAX_MEMORY_MB must be a number of megabytes, not {}", quote(setting));
  return megabytes * kMegabyte;
}

}  // namespace

void claim_memory(double bytes) {
  if (!(bytes <= static_cast<double>(max_tensor_bytes())))
    fail("{:.3g} bytes would not fit in this machine's memory", bytes);
  if ((t_unmeasured += std::max(bytes, 0.0)) < kBytesPerMeasurement) return;
  t_unmeasured = 0;
  if (const double held = held_bytes(), usable = usable_bytes(); held + bytes > usable) {
    fail(
        "there is not enough memory: {:.0f} MB are in use, {:.0f} MB more are needed, and the limit is "
        "{:.0f} MB",
        held / kMegabyte, bytes / kMegabyte + 0.5, usable / kMegabyte);
  }
}

}  // namespace thaw
