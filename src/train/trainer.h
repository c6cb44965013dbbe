#pragma once

// The training loop.

#include <functional>
#include <memory>

#include "train/dataset/dataset.h"
#include "train/options.h"
#include "train/ranks.h"
#include "train/results.h"
#include "train/trainable.h"

namespace thaw::train {

struct Progress {
  int64_t epoch = 0;        // From 1.
  int64_t step = 0;         // How many of this epoch's are done.
  Score training;           // Of this epoch so far.
  double seconds_left = 0;  // Of the whole run.
};

// The positions of `count` examples, as the epoch with this number, from 0, takes them.
std::vector<int32_t> epoch_order(const TrainOptions& options, int64_t count, int64_t epoch);

// One run of training. Its weights after any step depend only on the model, the data and the options.
class Trainer {
 public:
  // Compiles the step, and takes up any checkpoint. The model and the data must outlive this.
  Trainer(const Trainable& model, const Dataset& data, const TrainOptions& options, Ranks ranks = {});
  ~Trainer();

  int64_t weight_count() const;
  int64_t steps_per_epoch() const;
  int64_t steps_done() const;
  bool finished() const;

  // Trains to the end of an epoch or of the run, and validates. `on_progress` is called a few times a second.
  // Throws if the loss or a weight stops being a finite number. After `most_steps`, if that is not 0, it
  // returns early, and the next call goes on with the same epoch.
  Epoch run_epoch(const std::function<void(const Progress&)>& on_progress = {}, int64_t most_steps = 0);

  // With those from before the checkpoint.
  const std::vector<Epoch>& epochs() const;

  // With early stopping, the one with the least validation loss so far, from 0.
  std::optional<int64_t> kept_epoch() const;

  // Of weights(), without dropout or class weights. There must be some examples.
  Score evaluate(const Examples& examples);

  // The kept epoch's, or else the latest, in the order of Trainable::initial_weights(). Throws unless all are
  // finite.
  std::vector<Tensor> weights();

  // With TrainOptions::profile, the median time of each part of the latest steps.
  Profile profile() const;

 private:
  class Run;
  std::unique_ptr<Run> run_;
};

}  // namespace thaw::train
