#include "train/optimizer.h"

#include <strings.h>

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "ir/build.h"
#include "ir/training.h"

namespace thaw::train {
namespace {

using OptimizerKind = OptimizerOptions::Kind;

constexpr std::pair<const char*, OptimizerOptions> kOptimizers[] = {
    {"adam", {OptimizerKind::Adam, 0.001}},
    {"adamw", {.kind = OptimizerKind::AdamW, .learning_rate = 0.001, .weight_decay = 0.004}},
    {"sgd", {OptimizerKind::Sgd, 0.01}},
};

}  // namespace

std::string name_of(OptimizerKind kind) {
  return std::ranges::find(kOptimizers, kind, [](const auto& known) { return known.second.kind; })->first;
}

OptimizerOptions optimizer_named(const std::string& name) {
  for (const auto& [known, usual] : kOptimizers) {
    if (strcasecmp(known, name.c_str()) == 0) return usual;
  }
  fail("--optimizer takes adam, adamw or sgd, not {}", quote(name));
}

std::vector<std::string> slot_names(const OptimizerOptions& optimizer) {
  if (optimizer.kind != OptimizerKind::Sgd) return {"mean", "mean_square"};
  if (optimizer.momentum > 0) return {"velocity"};
  return {};
}

Rates<float> rates_at(const OptimizerOptions& optimizer, int64_t step) {
  double rate = optimizer.learning_rate;
  if (optimizer.cosine_steps > 0)
    rate *= (1 + std::cos(std::numbers::pi * static_cast<double>(step) /
                          static_cast<double>(optimizer.cosine_steps))) /
            2;
  constexpr ir::AdamConstants kAdam;
  const auto count = static_cast<double>(step + 1);
  const double size =
      optimizer.kind == OptimizerKind::Sgd
          ? rate
          : rate * std::sqrt(1 - std::pow(kAdam.beta2, count)) / (1 - std::pow(kAdam.beta1, count));
  return {static_cast<float>(size), static_cast<float>(rate * optimizer.weight_decay)};
}

ir::Values update(const OptimizerOptions& optimizer, std::span<const ir::Value> current, ir::Value gradient,
                  Rates<ir::Value> rates) {
  const ir::Value weights = optimizer.weight_decay > 0 ? current[0] - current[0] * rates.decay : current[0];
  if (optimizer.kind != OptimizerKind::Sgd) {
    const ir::AdamState next = ir::adam({weights, current[1], current[2]}, gradient, rates.step_size, {});
    return {next.weights, next.mean, next.mean_square};
  }
  const ir::Value descent = gradient * rates.step_size;
  if (optimizer.momentum == 0) return {weights - descent};
  const ir::Value velocity = current[1] * optimizer.momentum - descent;
  return {weights + velocity, velocity};
}

}  // namespace thaw::train
