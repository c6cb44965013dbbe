#pragma once

#include <memory>
#include <span>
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
};

// One model's use of a processor. What its plans can share, such as packed weights, lives here.
class Device {
 public:
  virtual ~Device() = default;

  // The graph comes from passes::specialize. Thread-safe. The plan must not outlive the device.
  virtual std::unique_ptr<Plan> compile(ir::GraphPtr graph) = 0;
};

// Runs graphs on the reference interpreter.
std::shared_ptr<Device> make_reference_device();

}  // namespace thaw::runtime
