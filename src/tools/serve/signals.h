#pragma once

// SIGTERM and SIGINT, as a request to stop.

#include <chrono>

namespace thaw::serve {

// After this, the first such signal is only noted, and a second ends the process at once.
void catch_stop_signals();

bool is_stop_requested();

// Returns early for a signal. The result is is_stop_requested().
bool wait_for_stop(std::chrono::milliseconds most);

}  // namespace thaw::serve
