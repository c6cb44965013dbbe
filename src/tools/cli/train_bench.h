#pragma once

// Comparing the speed of training with other libraries'.

#include "tools/cli/engine_options.h"
#include "tools/cli/train_options.h"

namespace thaw::cli {

// `thaw train --against`.
class TrainingBench {
 public:
  void declare(Options& options);

  // Throws if --rounds was given in vain.
  bool wanted() const;

  // Prints the comparison, and writes it to `json` unless that is empty.
  void run(const TrainingOptions& training, const std::string& json) const;

 private:
  std::vector<std::string> engines() const;

  PeerOptions peers_;
  int rounds_ = -1;
  std::optional<std::string> only_;
};

}  // namespace thaw::cli
