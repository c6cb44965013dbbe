#pragma once

// What Thaw asks of the processors, and of the one that it is running on.

#include <sched.h>

#include <cstdint>

namespace thaw {

// An affinity mask has no room for more processors.
inline constexpr int kMaxThreads = CPU_SETSIZE;

// How many threads this process can keep busy, given its affinity mask and its container's quota.
int available_threads();

// For each turn of a loop that waits by spinning.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// While it lives, this thread treats subnormal floats as zero, as TensorFlow's threads do.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace thaw
