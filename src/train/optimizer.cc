#include "train/optimizer.h"

#include <cmath>

#include "ir/build.h"
#include "ir/training.h"

namespace thaw::train {

std::string name_of(OptimizerOptions::Kind kind) {
  return kind == OptimizerOptions::Kind::Adam ? "adam" : "sgd";
}

std::vector<std::string> slot_names(const OptimizerOptions& optimizer) {
  if (optimizer.kind == OptimizerOptions::Kind::Adam) return {"mean", "mean_square"};
  if (optimizer.momentum > 0) return {"velocity"};
  return {};
}

float step_size(const OptimizerOptions& optimizer, int64_t step) {
  if (optimizer.kind == OptimizerOptions::Kind::Sgd) return static_cast<float>(optimizer.learning_rate);
  constexpr ir::AdamConstants kAdam;
  const auto count = static_cast<double>(step + 1);
  return static_cast<float>(optimizer.learning_rate * std::sqrt(1 - std::pow(kAdam.beta2, count)) /
                            (1 - std::pow(kAdam.beta1, count)));
}

ir::Values update(const OptimizerOptions& optimizer, std::span<const ir::Value> current, ir::Value gradient,
                  ir::Value step_size) {
  if (optimizer.kind == OptimizerOptions::Kind::Adam) {
    const ir::AdamState next = ir::adam({current[0], current[1], current[2]}, gradient, step_size, {});
    return {next.weights, next.mean, next.mean_square};
  }
  const ir::Value descent = gradient * step_size;
  if (optimizer.momentum == 0) return {current[0] - descent};
  const ir::Value velocity = current[1] * optimizer.momentum - descent;
  return {current[0] + velocity, velocity};
}

}  // namespace thaw::train
