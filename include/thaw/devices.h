#pragma once

// The devices that a model can run on.

#include <string>
#include <string_view>
#include <vector>

#include "thaw/options.h"
#include "thaw/visibility.h"

namespace thaw {

struct DeviceInfo {
  std::string name;  // For DeviceOptions::name.
  bool usable = false;
  std::string description;  // What it is, or else why it cannot be used.
};

// Every device that Thaw knows. FPGA boards are never searched for: only `boards` are asked to answer.
THAW_PUBLIC std::vector<DeviceInfo> list_devices(const std::vector<std::string>& boards = {});

// From and to "fp32", "tf32" or "fp16".
THAW_PUBLIC Precision parse_precision(std::string_view name);
THAW_PUBLIC std::string_view name_of(Precision precision);

}  // namespace thaw
