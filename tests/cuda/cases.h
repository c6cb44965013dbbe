#pragma once

// What is particular to this back end, in addition to the table of tests/devices.

#include "devices/cases.h"

namespace thaw::test {

// Graphs that exercise fusion, placement, loops and errors.
const std::vector<DeviceCase>& planner_cases();

// One product each, for which there are many algorithms.
const std::vector<DeviceCase>& product_cases();

}  // namespace thaw::test
