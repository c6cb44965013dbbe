#pragma once

// Scoring a pile of data: files in, and a file with a row for each example out.

#include "data/reader.h"
#include "thaw/model.h"

namespace thaw::predict {

struct Progress {
  int64_t rows = 0;
  int64_t bad_rows = 0;
  double share = 0;  // Of the data, from 0 to 1.
};

struct Job {
  std::vector<std::string> inputs;
  std::string output;  // A .csv, .jsonl or .npz file.
  data::ReadOptions reading;

  NamedTensors constants;            // Feeds that are the same for every example.
  std::vector<std::string> fetches;  // By default the model's outputs.

  std::string labels;  // A file.
  int top = 0;         // Unless 0, so many of the best classes stand in for the scores of all.

  int batch = 0;  // The most examples in a call. By default as many as suit the model.
  bool assume_independent_rows = false;
  bool skip_bad = false;

  DeviceOptions device;  // That the model was loaded with.

  // Called after each chunk, on any thread but one at a time.
  std::function<void(const Progress&)> on_progress = [](const Progress&) {};
};

// The output appears whole or not at all.
Progress predict(const Model& model, const Job& job);

}  // namespace thaw::predict
