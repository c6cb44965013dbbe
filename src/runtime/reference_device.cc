// The interpreter as a device.

#include "reference/interpreter.h"
#include "runtime/device.h"

namespace thaw::runtime {
namespace {

class ReferencePlan final : public Plan {
 public:
  explicit ReferencePlan(ir::GraphPtr graph) : graph_(std::move(graph)) {}

  std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* /*profile*/) const override {
    return reference::run(*graph_, {arguments.begin(), arguments.end()});
  }

 private:
  ir::GraphPtr graph_;
};

class ReferenceDevice final : public Device {
 public:
  std::unique_ptr<Plan> compile(ir::GraphPtr graph) override {
    return std::make_unique<ReferencePlan>(std::move(graph));
  }
};

}  // namespace

std::shared_ptr<Device> make_reference_device() { return std::make_shared<ReferenceDevice>(); }

}  // namespace thaw::runtime
