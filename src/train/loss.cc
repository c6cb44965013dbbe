#include "train/loss.h"

#include <cctype>

#include "base/error.h"
#include "ir/build.h"
#include "ir/composites.h"

namespace thaw::train {
namespace {

struct LossNames {
  std::string_view name, metric;
  std::string_view others[3];
};

// In the order of the enumeration.
constexpr LossNames kLossNames[] = {
    {"cross-entropy", "accuracy", {"categorical_crossentropy", "sparse_categorical_crossentropy"}},
    {"binary-cross-entropy", "accuracy", {"bce"}},
    {"mse", "mae", {"mean_squared_error"}},
    {"mae", "mse", {"mean_absolute_error"}},
};

std::string letters_of(std::string_view name) {
  std::string letters;
  for (const uint8_t letter : name) {
    if (std::isalnum(letter)) letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

}  // namespace

Loss loss_named(std::string_view name) {
  const auto is_it = [&](std::string_view known) {
    return !known.empty() && letters_of(known) == letters_of(name);
  };
  for (const LossNames& names : kLossNames) {
    if (is_it(names.name) || std::ranges::any_of(names.others, is_it))
      return static_cast<Loss>(&names - kLossNames);
  }
  fail("--loss takes cross-entropy, binary-cross-entropy, mse or mae, not {}", quote(name));
}

std::string_view name_of(Loss loss) { return kLossNames[static_cast<int>(loss)].name; }
std::string_view metric_of(Loss loss) { return kLossNames[static_cast<int>(loss)].metric; }

Measures measure(Loss loss, ir::Value scores, ir::Value labels) {
  using namespace ir;
  const auto mean = [](Value x) { return reduce(ReduceFn::Mean, cast(x, DType::F32), {1}); };
  if (loss == Loss::CrossEntropy) {
    const Value is_label = equal(expand_dims(labels, 1), cast(iota(size_of(scores, 1)), DType::I32));
    const Value guesses = cast(ir::apply(ArgReduce{.largest = true, .axis = 1}, {scores}), DType::I32);
    return {-reduce(ReduceFn::Sum, where(is_label, log_softmax(scores), 0.0), {1}),
            cast(equal(guesses, labels), DType::F32)};
  }
  if (loss == Loss::BinaryCrossEntropy) {
    const Value if_true = unary(UnaryFn::Softplus, -scores), if_false = unary(UnaryFn::Softplus, scores);
    return {mean(labels * if_true + (1 - labels) * if_false), mean(equal(scores > 0, labels > 0.5))};
  }
  const Value error = scores - labels, squared = mean(error * error), absolute = mean(abs(error));
  return loss == Loss::SquaredError ? Measures{squared, absolute} : Measures{absolute, squared};
}

ir::Value activated(Loss loss, ir::Value scores) {
  if (is_regression(loss)) return scores;
  return loss == Loss::CrossEntropy ? ir::softmax(scores) : ir::sigmoid(scores);
}

}  // namespace thaw::train
