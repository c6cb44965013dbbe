#pragma once

// How a filter or a pool moves over an image.

#include "frontends/tflite/op_node.h"

namespace thaw::tflite {

// `axes` has a letter for each spatial axis, as the options' names do: "hw".
inline ir::Window window_of(const OpNode& node, std::string_view axes) {
  ir::Window window{.same = node.integer("padding") == 0,
                    .pad_before = Shape(axes.size()),
                    .pad_after = Shape(axes.size())};
  for (const char axis : axes) {
    const std::vector<int64_t>& dilation = node.option(fmt::format("dilation_{}", axis)).integers;
    window.strides.push_back(node.integer(fmt::format("stride_{}", axis)));
    window.dilations.push_back(dilation.empty() ? 1 : dilation[0]);
    if (window.strides.back() < 1 || window.dilations.back() < 1)
      fail("strides and dilations must be positive");
  }
  return window;
}

}  // namespace thaw::tflite
