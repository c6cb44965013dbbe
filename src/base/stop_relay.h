#pragma once

// Stopping the threads that help with a stoppable piece of work.

#include "base/function_ref.h"

namespace thaw {

struct StopWatch;

// Made on the thread that has the work. Inside run(), poll_stop() on any other heeds the same deadline, and
// throws what the first thread has thrown. Only that one asks whether the work is cancelled.
class StopRelay {
 public:
  StopRelay();
  void run(FunctionRef<void()> task) const;

 private:
  StopWatch* watch_;
};

}  // namespace thaw
