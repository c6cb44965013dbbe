#pragma once

// The streams that ops without a seed operand draw from.

#include "frontends/tensorflow/import/context.h"

namespace thaw::tf {

// How far the seeded ops in a dataset's functions have come in one reading of it. Each reading starts at
// zero.
class RandomPositions {
 public:
  explicit RandomPositions(Context& context);

  // `slot` tells apart the uses of a stage that a pipeline holds more than once.
  void add_stage(const std::string& site, size_t slot) { uses_[site].insert(slot); }

  // Moves the stream on by `count`, and returns where it was.
  Value advance(Context& context, const std::string& stream, Value count);

 private:
  Cell positions_;  // A vector, which grows as streams are met.
  std::map<std::string, int64_t> places_;
  std::map<std::string, std::set<size_t>> uses_;
};

// A node keeps its place in its stream, however often it is imported. Each call of its function has its own.
std::shared_ptr<ir::RandomGenerator> generator_of(const OpNode& node);

}  // namespace thaw::tf
