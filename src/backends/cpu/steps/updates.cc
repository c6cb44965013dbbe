// Adam and dropout, each in one pass.

#include <cmath>

#include "backends/cpu/simd/training.h"
#include "backends/cpu/steps/steps.h"
#include "ir/composites.h"
#include "ir/training.h"

namespace thaw::cpu {
namespace {

// Shares out the elements of its first output, in whole cache lines.
class FlatStep : public Step {
 protected:
  FlatStep(const Context& context, const ir::Node& source, const char* name)
      : count_(element_count(source.types[0].shape)),
        tasks_(context.task_count(static_cast<double>(count_), ceil_div(count_, kLine))) {
    adopt(*this, source, name);
  }

  template <class Block>
  void spread(const CallState& call, void (*kernel)(const Block&, int64_t, int64_t),
              const Block& block) const {
    call.threads->parallel_for(tasks_, [&](int64_t task, int) {
      const auto [first, end] = share(ceil_div(count_, kLine), tasks_, task);
      kernel(block, first * kLine, std::min(end * kLine, count_) - first * kLine);
    });
  }

  UpdateKernels kernels_ = update_kernels();

 private:
  static constexpr int64_t kLine = 16;

  int64_t count_;
  int64_t tasks_;
};

class AdamStep final : public FlatStep {
 public:
  AdamStep(const Context& context, const ir::Node& source)
      : FlatStep(context, source, "adam"), constants_(source.inputs[5].constant()->data<double>()) {
    overwritable = {{0, 0}, {1, 1}, {2, 2}};
  }

 private:
  void run(CallState& call) const override {
    spread(call, kernels_.adam,
           {.in = {call.floats(inputs[0]), call.floats(inputs[1]), call.floats(inputs[2])},
            .out = {call.floats(outputs[0]), call.floats(outputs[1]), call.floats(outputs[2])},
            .gradient = call.floats(inputs[3]),
            .step_size = *call.floats(inputs[4]),
            .mean_rate = static_cast<float>(1 - constants_[0]),
            .square_rate = static_cast<float>(1 - constants_[1]),
            .epsilon = static_cast<float>(constants_[2])});
  }

  const double* constants_;
};

class DropoutStep final : public FlatStep {
 public:
  DropoutStep(const Context& context, const ir::Node& source)
      : FlatStep(context, source, "dropout"), rate_(source.inputs[3].constant()->item<double>()) {
    overwritable = {{0}};
  }

 private:
  void run(CallState& call) const override {
    const auto word = [&](int input) {
      return *reinterpret_cast<const uint32_t*>(call.bytes(inputs[input]));
    };
    spread(call, kernels_.dropout,
           {.x = call.floats(inputs[0]),
            .out = call.floats(outputs[0]),
            .key = word(1),
            .first = word(2),
            .threshold = static_cast<uint32_t>(std::ldexp(rate_, 32)),
            .scale = static_cast<float>(1 / (1 - rate_))});
  }

  double rate_;
};

}  // namespace

StepPtr make_dropout_step(Context& context, const ir::Node& node) {
  return std::make_unique<DropoutStep>(context, node);
}

StepPtr make_adam_step(Context& context, const ir::Node& node) {
  const auto is_like_weights = [&](ir::Value input) { return input.type() == node.types[0]; };
  return std::ranges::all_of(node.operands().first(4), is_like_weights)
             ? std::make_unique<AdamStep>(context, node)
             : nullptr;
}

}  // namespace thaw::cpu
