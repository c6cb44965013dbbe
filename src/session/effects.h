#pragma once

#include <cstdint>

namespace thaw::session {

// How many of this thread's calls may have changed a model's variables or tables. A binding reads it around
// a call, to know whether the model is still what its files say.
inline thread_local uint64_t changing_calls = 0;

}  // namespace thaw::session
