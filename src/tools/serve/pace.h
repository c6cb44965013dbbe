#pragma once

// What a signature's runs have shown of its cost.

#include <atomic>
#include <cstddef>

namespace thaw::serve {

// Thread-safe. A race loses an observation at worst.
class Pace {
 public:
  // Whether a request of this size is likely to take less time to run than to hand to another thread.
  bool is_brief(size_t request_bytes) const { return request_bytes < brief_below_; }

  void note(size_t request_bytes, double microseconds) {
    // To wake a thread and be woken by it costs about this much of a processor's time.
    constexpr double kHandOverMicroseconds = 25;
    // With a margin between the two, so that noise does not move the border to and fro.
    if (microseconds < kHandOverMicroseconds && !is_brief(request_bytes)) brief_below_ = request_bytes + 1;
    if (microseconds > 4 * kHandOverMicroseconds && is_brief(request_bytes)) brief_below_ = request_bytes;
  }

  std::atomic<bool> has_answered = false;  // So all that is worked out on first use has been.

 private:
  std::atomic<size_t> brief_below_ = 0;
};

}  // namespace thaw::serve
