#pragma once

// From the options of `thaw train` to a model and its data.

#include "tools/cli/options.h"
#include "train/classifier.h"
#include "train/dataset.h"
#include "train/options.h"
#include "train/ranks.h"

namespace thaw::cli {

// What is trained, and on what.
struct TrainingTask {
  std::string title;  // The net in full, or the model's path.
  train::Dataset data;
  std::unique_ptr<train::Classifier> classifier;
  train::TrainOptions options;
  std::vector<std::string> notes;
};

// The options of `thaw train` that say what to do.
struct TrainingOptions {
  void declare(Options& options);

  // Reads the data and the model. All ranks must call it.
  TrainingTask prepare(train::Ranks ranks = {}) const;

  ModelOptions model;
  std::optional<std::string> net;
  std::string data;
  std::string cache;
  std::string save;
  std::optional<std::string> pixels;
  int validation = -1;  // Here and below, a negative count is one that was not given.
  int classes = 0;
  int epochs = -1;
  int steps = -1;
  int batch = 100;
  int seed = 0;
  bool in_order = false;
  std::string optimizer = "adam";
  std::optional<std::string> learning_rate;
  train::TrainOptions settings;

  std::string layers;
  std::string examples_input;
  std::string logits_output;
  std::vector<std::string> other_inputs;
};

}  // namespace thaw::cli
