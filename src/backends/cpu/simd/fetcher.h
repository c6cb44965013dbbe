#pragma once

// Software prefetching for the product kernels.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/memory.h"
#include "base/shape.h"

namespace thaw::cpu {

// Brings a block of a matrix into the level-2 cache, a few lines at a time. The processor's own prefetcher
// cannot follow short rows that lie far apart.
class Fetcher {
 public:
  Fetcher() = default;

  // To be done after `steps` calls of advance().
  Fetcher(const float* first, int64_t rows, int64_t stride, int64_t columns, int64_t steps) {
    if (stride == columns) stride = columns *= std::exchange(rows, 1);
    const auto misalignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(first) % kCacheLine);
    const bool rows_alike = rows == 1 || stride * sizeof(float) % kCacheLine == 0;
    row_ = reinterpret_cast<const char*>(first);
    stride_ = stride * sizeof(float);
    row_bytes_ = round_up(columns * sizeof(float) + (rows_alike ? misalignment : kCacheLine - 1), kCacheLine);
    rows_left_ = columns > 0 ? rows : 0;
    lines_per_step_ = ceil_div(rows * row_bytes_ / kCacheLine, std::max<int64_t>(steps, 1));
  }

  void advance() {
    for (int64_t lines = lines_per_step_; lines > 0 && rows_left_ > 0; --lines) {
      __builtin_prefetch(row_ + column_, 0, 2);
      if ((column_ += kCacheLine) < row_bytes_) continue;
      column_ = 0;
      row_ += stride_;
      --rows_left_;
    }
  }

 private:
  const char* row_ = nullptr;
  int64_t column_ = 0;
  int64_t stride_ = 0;
  int64_t row_bytes_ = 0;
  int64_t rows_left_ = 0;
  int64_t lines_per_step_ = 0;
};

}  // namespace thaw::cpu
