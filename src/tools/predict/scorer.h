#pragma once

// Runs the model on a chunk's examples, and finds those on which it fails.

#include <variant>

#include "tools/predict/batching.h"

namespace thaw::predict {

// The results of one call.
struct Answers {
  std::vector<int64_t> rows;  // Positions in the chunk.
  NamedTensors results;       // Each is [rows, ...].
};

// Thread-safe.
class Scorer {
 public:
  Scorer(const Model& model, const Job& job, const Feeding& feeding, const Batching& batching)
      : model_(model), job_(job), feeding_(feeding), batching_(batching) {}

  // Adds to the examples' faults. Unless the job skips bad rows, it stops at the first.
  std::vector<Answers> score(data::Examples& examples) const;

 private:
  using Faults = std::map<int64_t, std::string>;

  std::optional<Answers> answer_good_rows(const data::Batch& batch, Faults& faults) const;
  void find_faults(const data::Batch& batch, const Error& error, Faults& faults) const;

  // What the model gives, or its complaint about the feeds.
  std::variant<NamedTensors, Error> call(const data::Batch& batch) const;
  Answers answers_from(const data::Batch& batch, NamedTensors results) const;

  const Model& model_;
  const Job& job_;
  const Feeding& feeding_;
  const Batching& batching_;
};

}  // namespace thaw::predict
