#pragma once

// The one table of cases on which every device is compared with the reference interpreter.

#include <functional>

#include "ir/build.h"

namespace thaw::test {

// The accelerators that must run a case without the CPU's help. The CPU must run them all.
enum Takers : uint8_t { kCpuOnly = 0, kCuda = 1, kFpga = 2, kAll = kCuda | kFpga };

struct DeviceCase {
  std::string name;
  Takers takers;
  std::vector<Tensor> arguments;
  // Is traced once for the device, and once for the oracle.
  std::function<ir::Values(const ir::Values&)> body;
  double tolerance = 2e-5;  // Of floats, relative to a result's largest.
  std::string error;        // If the run must fail, part of the message.
  int state_size = 0;       // If it is an StatefulPlan, how many arguments are state.
};

const std::vector<DeviceCase>& device_cases();

// Uniform in [low, high), and different at each call.
Tensor numbers(const Shape& shape, DType dtype = DType::F32, double low = -1, double high = 1);

// Always the same for one shape, and scaled to keep a layer's outputs near 1.
ir::Value weights(const Shape& shape);

ir::Window valid_window(int axes = 2, int64_t stride = 1, int64_t dilation = 1);
ir::Window same_window(int64_t stride = 1, int64_t dilation = 1);
ir::Value convolve(ir::Value x, const Shape& filter, const ir::Window& window = same_window());

}  // namespace thaw::test
