#pragma once

// The kernels that walk along an axis, for groups whose head is a Reduce, an ArgReduce or a Cumulative.

#include "backends/cuda/recipe.h"

namespace thaw::cuda {

// The Lines of kernels/reduce.cuh.
struct Lines {
  Lines(const Gpu& gpu, int64_t count, int64_t length, bool is_along);

  int64_t blocks() const;
  Grid grid(int64_t parts = 1) const;
  std::string type_name() const;

  int64_t count, length, team;
  bool is_along;
};

void write_reduce(const Job& job, Recipe& recipe);
void write_cumulative(const Job& job, Recipe& recipe);

}  // namespace thaw::cuda
