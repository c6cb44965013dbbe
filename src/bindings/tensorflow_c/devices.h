#pragma once

// The one device.

#include <string_view>

namespace thaw::tensorflow_c {

inline constexpr const char* kCpuName = "/job:localhost/replica:0/task:0/device:CPU:0";

// Throws unless the name is empty, or one of the ways to spell that.
void expect_cpu(std::string_view device);

}  // namespace thaw::tensorflow_c
