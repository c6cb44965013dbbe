#pragma once

// What --json and --html write. docs/training.md describes the JSON.

#include <string>

#include "thaw/profile.h"
#include "train/dataset/dataset.h"
#include "train/options.h"
#include "train/results.h"

namespace thaw::train {

struct Report {
  std::string title;
  TrainOptions options;
  std::string data_name;
  Dataset data;  // Without its inputs.
  int64_t weights = 0;
  int64_t steps_per_epoch = 0;
  int ranks = 1;
  Results results;
  Profile profile;
};

std::string report_json(const Report& report);

// One page with the learning curves. It has no scripts, and loads nothing.
std::string report_html(const Report& report);

// "loss 0.1234, accuracy 0.9876".
std::string describe_score(const Score& score, Loss loss);

// "adam at 0.001, batch 100, seed 0; cpu, 2 threads".
std::string describe_method(const Report& report);

// "50000 training, 10000 validation and 10000 test examples of [28,28] in 10 classes".
std::string describe_data(const Dataset& data);

}  // namespace thaw::train
