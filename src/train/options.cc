#include "train/options.h"

#include <cmath>

#include "base/error.h"

namespace thaw::train {

void check_options(const TrainOptions& options) {
  const OptimizerOptions& optimizer = options.optimizer;
  if (options.epochs < 1) fail("--epochs must be at least 1");
  if (options.batch < 1) fail("--batch must be at least 1");
  if (!(optimizer.learning_rate > 0 && std::isfinite(optimizer.learning_rate)))
    fail("--learning-rate must be above 0, not {}", optimizer.learning_rate);
  if (!(optimizer.momentum >= 0 && optimizer.momentum < 1))
    fail("--momentum must be at least 0 and below 1, not {}", optimizer.momentum);
  if (optimizer.momentum > 0 && optimizer.kind != OptimizerOptions::Kind::Sgd)
    fail("--momentum is a setting of SGD\nadd --optimizer sgd");
  if (!(optimizer.weight_decay >= 0 && optimizer.weight_decay * optimizer.learning_rate < 1))
    fail("--weight-decay must be at least 0, and below 1 over the learning rate, not {}",
         optimizer.weight_decay);
  if (!(options.checkpoint_seconds >= 0)) fail("--every takes a number of seconds that is not negative");
}

}  // namespace thaw::train
