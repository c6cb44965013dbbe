#pragma once

// The options of `thaw train` that say what to do.

#include "tools/cli/options.h"
#include "train/job.h"

namespace thaw::cli {

class TrainingOptions {
 public:
  void declare(Options& options);

  train::Job job() const;

 private:
  train::Job job_;  // With what needs no parsing.
  ModelOptions model_;
  FeedOptions feeds_;
  std::optional<std::string> learning_rate_;
  std::optional<std::string> weight_decay_;
  std::vector<std::string> targets_;
  std::vector<std::string> ignored_;
  std::string class_weights_;
  std::string size_;
  bool in_order_ = false;
};

}  // namespace thaw::cli
