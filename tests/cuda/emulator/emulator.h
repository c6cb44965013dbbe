#pragma once

#include <functional>

namespace thaw::cuda {

// Does the work now, or adds it to the Replay that this thread is recording.
void perform(std::function<void()> work);

}  // namespace thaw::cuda
