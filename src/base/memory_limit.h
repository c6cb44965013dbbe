#pragma once

// The limit on memory in total. Linux would rather kill a process than refuse it memory, so Thaw refuses
// first.

#include <string>

namespace thaw {

// Call before taking memory in amounts that a file decides. Throws if that would bring the process near the
// memory of its machine or container, or past $THAW_MAX_MEMORY_MB. Nothing has to be given back: what the
// process really holds is measured, once in many megabytes. allocate(), and so every Tensor, does this
// itself.
void claim_memory(double bytes);

// For a string that is about to be copied: repeating a long one is the cheapest way to fill a machine.
inline const std::string& claimed(const std::string& text) {
  claim_memory(static_cast<double>(text.size()));
  return text;
}

}  // namespace thaw
