#pragma once

// Giving up in the middle of a load or a run.

#include <mutex>

#include "base/function_ref.h"
#include "thaw/options.h"

namespace thaw {

// Runs `work`, and throws Error::Kind::Stopped if a poll_stop() on this thread finds the condition met.
// What unwinds the work is not an Error, so no code on the way can mistake it for a fault of the model's.
// With an empty condition, the enclosing one stays in force.
void run_stoppably(const StopCondition& condition, FunctionRef<void()> work);

// For anything that a model can make long or endless. It reads a coarse clock, so a loop whose turns take
// less than a microsecond should count them. A parallel loop's task needs FirstFailure to call it.
void poll_stop();

// Polls while it waits, since the holder may never finish.
std::unique_lock<std::timed_mutex> lock_stoppably(std::timed_mutex& mutex);

}  // namespace thaw
