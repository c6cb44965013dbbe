#pragma once

// Products of an input and stored weights, where the input is float32 and the weights may be quantised.

#include "frontends/tflite/op_node.h"

namespace thaw::tflite {

struct Weights {
  Value values;
  std::vector<float> scales;  // None, one, or one for each channel of the product.
  int64_t zero = 0;
};

// An input with its axes in the given order. `channel_axis` is that of the file's order.
Weights weights_of(const OpNode& node, int input, const std::vector<int>& order, int channel_axis);

// How "dynamic range" quantises an input as it arrives: an item at a time, by that item's own range.
struct DynamicRange {
  int item_axes = 1;  // So many of the last ones make an item.
  bool is_asymmetric = false;
};

Value real_product(const ir::Product& product, Value x, const Weights& weights, DynamicRange how);

}  // namespace thaw::tflite
