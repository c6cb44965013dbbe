#pragma once

// Decides which examples may share a call. Unless rows are independent, that is as `thaw run` would have
// it: one file, one call.

#include "tools/predict/predict.h"

namespace thaw::predict {

// The inputs that the data feeds, and the feeds that it does not.
struct Feeding {
  std::vector<data::Field> fields;
  NamedTensors constants;
  NamedTensors repeated;  // Each has one row, of which every example may need a copy.
};

class Batching {
 public:
  // `sample` is like the batches to come.
  Batching(const Model& model, const Job& job, const Feeding& feeding, const data::Batch& sample,
           bool reads_files);

  // Whether calls may overlap, since none leaves anything behind for the next.
  bool allows_any_order() const { return is_stateless_; }

  bool takes_whole_files() const { return grouping_ == Grouping::AsGiven && fixed_size_ == 0; }

  // How many examples to read at once.
  int64_t chunk_size() const { return chunk_size_; }

  // Throws if so many examples, which were read at once, cannot be run.
  void expect_runnable(const data::Chunk& chunk) const;

  // Throws if examples that must share a call differ in shape.
  void expect_one_call(const data::Chunk& chunk, const data::Examples& examples) const;

  // Throws if so many examples leave a fixed batch short, and copies might change their answers.
  void expect_full_call(int64_t examples) const;

  // Whether each example gets a copy of the feeds that have one row. If not, they are fed as they are.
  bool repeats_rows() const { return repeats_rows_; }

  // The most examples of this batch that one call may take.
  int64_t call_size(const data::Batch& batch) const;

  // The rows of a call with so many examples: more, if the model has a fixed batch size. Copies fill it up.
  int64_t padded_size(int64_t examples) const;

 private:
  enum class Grouping : uint8_t { Alone, Freely, AsGiven };

  // How many examples like those in the batch keep the model's largest tensor within so many bytes.
  int64_t rows_within(double bytes, const data::Batch& batch) const;

  const Job& job_;
  const Feeding& feeding_;
  std::vector<int> ranks_;  // Of the sample's values, for which the rest holds.
  Grouping grouping_ = Grouping::Alone;
  int64_t fixed_size_ = 0;
  bool is_stateless_ = false;
  bool repeats_rows_ = true;
  int64_t chunk_size_ = 1;
  double batch_bytes_ = 0;

  // By how many of its sizes are open, besides the batch's: the most bytes that a tensor has along the
  // others.
  std::map<int, double> widest_;
};

}  // namespace thaw::predict
