#pragma once

// Comparing the speed of training with other libraries'.

#include "tools/cli/engine_options.h"
#include "train/job.h"

namespace thaw::cli {

// `thaw train --against`.
class TrainingBench {
 public:
  void declare(Options& options);

  // Throws if --rounds was given in vain.
  bool wanted() const;

  // Prints the comparison, and writes it to the job's JSON file if it has one.
  void run(const train::Job& job) const;

 private:
  std::vector<std::string> engines() const;

  PeerOptions peers_;
  int rounds_ = -1;
  std::optional<std::string> only_;
};

}  // namespace thaw::cli
