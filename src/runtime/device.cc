#include "runtime/device.h"

namespace thaw::runtime {
namespace {

class RepeatedPlan final : public StatefulPlan {
 public:
  RepeatedPlan(std::unique_ptr<Plan> plan, std::vector<Tensor> state)
      : plan_(std::move(plan)), state_(std::move(state)) {}

  void step(std::span<const Tensor> inputs, Profile* profile) override {
    std::vector<Tensor> arguments = state_;
    // The next state may be an input as it is, and the caller is free to reuse its own memory.
    for (const Tensor& input : inputs) arguments.push_back(input.clone());
    state_ = plan_->run(arguments, profile);
  }

  Tensor read(size_t part) override { return state_.at(part).clone(); }
  void write(size_t part, const Tensor& value) override { state_.at(part) = value.clone(); }

 private:
  std::unique_ptr<Plan> plan_;
  std::vector<Tensor> state_;
};

}  // namespace

std::unique_ptr<StatefulPlan> Device::compile_stateful(ir::GraphPtr graph, std::vector<Tensor> state) {
  return std::make_unique<RepeatedPlan>(compile(std::move(graph)), std::move(state));
}

}  // namespace thaw::runtime
