#include "base/processor.h"

#include <algorithm>
#include <thread>

#include "base/control_groups.h"

namespace thaw {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
uint64_t float_mode() {
  uint64_t mode;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Thaw runs on x86-64 and AArch64."
#endif

}  // namespace

int available_threads() {
  cpu_set_t allowed;
  const int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                             ? CPU_COUNT(&allowed)
                             : static_cast<int>(std::thread::hardware_concurrency());
  const double paid_for = std::min<double>(processors, processor_quota().value_or(processors));
  return std::clamp(static_cast<int>(paid_for), 1, kMaxThreads);
}

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushBits); }

FlushSubnormals::~FlushSubnormals() { set_float_mode(saved_); }

}  // namespace thaw
