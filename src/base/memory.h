#pragma once

// Allocating the memory of tensors.

#include <cstddef>
#include <memory>

namespace thaw {

inline constexpr size_t kCacheLine = 64;
inline constexpr size_t kHugePage = size_t{2} << 20;

inline constexpr size_t kAlignedBytes = 1024;

// Uninitialised memory. Blocks of kAlignedBytes or more start on a cache line, and large ones get huge pages.
std::shared_ptr<void> allocate(size_t bytes);

}  // namespace thaw
