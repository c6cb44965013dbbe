#pragma once

// Lays a chunk's results out as the columns of the output.

#include "tools/predict/scorer.h"
#include "tools/predict/writer.h"

namespace thaw::predict {

// Thread-safe.
class Columns {
 public:
  Columns(const Model& model, const Job& job, bool reads_files);

  // In this order: the file, what is kept, each output's best classes and values, and the error.
  Block lay_out(const data::Chunk& chunk, data::Examples examples, const std::vector<Answers>& answers) const;

 private:
  struct Output {
    std::string name;
    std::vector<std::string> labels;
  };

  bool is_ranked(const Output& output, const Tensor& result) const;
  void add_answers(const Answers& answers, Block& block) const;

  const Job& job_;
  bool reads_files_;
  std::vector<Output> outputs_;
};

}  // namespace thaw::predict
