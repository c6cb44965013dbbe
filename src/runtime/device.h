#pragma once

// What a back end implements.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "thaw/profile.h"

namespace thaw::runtime {

// A graph compiled for one device and one set of argument shapes. Immutable: calls may overlap.
class Plan {
 public:
  virtual ~Plan() = default;

  // Appends its steps to `profile`, if there is one.
  virtual std::vector<Tensor> run(std::span<const Tensor> arguments, Profile* profile) const = 0;

  // What it keeps between calls in an accelerator's memory, besides the weights.
  virtual size_t device_bytes() const { return 0; }
};

// A graph from (state..., inputs...) to the next state, such as a step of training, with the state that it
// has reached. That stays in the device's memory, and is updated in place. For one thread at a time.
class StatefulPlan {
 public:
  virtual ~StatefulPlan() = default;

  // May return before the work is done, but has then finished with `inputs`. After an error the state is
  // unspecified.
  virtual void step(std::span<const Tensor> inputs, Profile* profile) = 0;

  // A copy of one part of the state, after all the steps so far.
  virtual Tensor read(size_t part) = 0;
  virtual void write(size_t part, const Tensor& value) = 0;
};

// One model's use of a processor. What its plans can share, such as packed weights, lives here.
// Graphs come from passes::specialize. Thread-safe. What it makes must not outlive it.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::unique_ptr<Plan> compile(ir::GraphPtr graph) = 0;

  // The graph's results have the static types of its first parameters, and of `state`. Unless a device knows
  // better, each step runs an ordinary plan.
  virtual std::unique_ptr<StatefulPlan> compile_stateful(ir::GraphPtr graph, std::vector<Tensor> state);
};

// A device that runs only some nodes, and is given only graphs of those. Any graph may hold Param and Const.
class Accelerator : public Device {
 public:
  // Why it cannot run the node, whose types are all static, or else nothing. Regions are part of their node.
  virtual std::string objection(const ir::Node& node) const = 0;
};

// The `run` of a Host op that hands a part of the graph to an accelerator, whose steps belong in a profile.
struct Offload {
  std::vector<Tensor> operator()(std::span<const Tensor> arguments) const { return run(arguments, nullptr); }

  std::function<std::vector<Tensor>(std::span<const Tensor>, Profile*)> run;
};

// Runs graphs on the reference interpreter.
std::shared_ptr<Device> make_reference_device();

}  // namespace thaw::runtime
