#pragma once

// Training as one call, which `thaw train` and `thaw.train` both make.

#include <functional>
#include <map>
#include <optional>

#include "train/dataset/stored.h"
#include "train/report.h"
#include "train/trainer.h"

namespace thaw::train {

struct ClassWeights {
  bool empty() const { return !is_balanced && in_order.empty() && by_class.empty(); }

  // At most one of these is given.
  bool is_balanced = false;                // Each class then weighs as much in all as any other.
  std::vector<double> in_order;            // For every class.
  std::map<std::string, double> by_class;  // By name or number. The others weigh 1.
};

// What the user has asked for. docs/training.md describes the options of the same names.
struct Job {
  std::optional<std::string> net;
  std::string model;
  LoadOptions load;  // With the device to train on.
  bool new_head = false;
  std::string layers;
  std::string examples;
  std::string output;
  std::function<NamedTensors(const Model&)> feeds;  // For the model's other inputs, if any.

  std::string data;                  // A path, or a published set's name.
  std::optional<StoredData> arrays;  // Instead. They must not change during the call.
  std::string cache;                 // For downloads.
  std::vector<std::string> targets;
  std::vector<std::string> ignored;
  io::TableFormat table;
  std::vector<int64_t> picture_size;
  std::optional<std::string> pixels;
  int sample_rate = 0;
  std::optional<int> validation;
  int classes = 0;
  bool flip = false;
  int crop = 0;

  std::string loss = "cross-entropy";
  ClassWeights class_weights;
  std::string optimizer = "adam";
  std::optional<double> learning_rate;
  double momentum = 0;
  std::optional<double> weight_decay;
  std::string schedule = "constant";
  std::optional<int> epochs;
  std::optional<int> steps;
  std::optional<int> patience;
  int batch = 100;
  int seed = 0;
  bool shuffle = true;

  std::string resume;
  double every = 60;
  std::string save;
  std::string json;
  std::string html;
  bool profile = false;
};

// Only the leading rank's is told anything. The report is the one so far.
class Observer {
 public:
  virtual ~Observer() = default;

  // A choice that was made on the user's behalf.
  virtual void on_note(const std::string& /*text*/) {}
  virtual void on_features(double /*share_done*/) {}
  virtual void on_start(const Report& /*report*/) {}
  virtual void on_progress(const Report& /*report*/, const Progress& /*progress*/) {}

  // Returns whether to go on.
  virtual bool on_epoch(const Report& /*report*/) { return true; }
  // Before anything is saved.
  virtual void on_finish(const Report& /*report*/) {}
};

// Reads, checks, trains and writes the results. All ranks must call it. It can be stopped as base/stop.h
// says.
Report run_job(const Job& job, Observer& observer, Ranks ranks = {});

}  // namespace thaw::train
