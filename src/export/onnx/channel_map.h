#pragma once

// Folds biases and batch norms into the layer before them.

#include "export/onnx/translator.h"

namespace thaw::onnx {

// x * scale + shift, with one constant of each for every channel: what a run of nodes does to a value that
// nothing else reads. A value with a second reader ends the run, since that reader needs it unchanged. So
// does a node whose folding would change more than a result's last digits.
class ChannelMap {
 public:
  // `first` is the first node of the run, and reads x. The scale is meant for `weights`, whose channels lie
  // along `axis`, by default the last. Without weights there is no scale.
  ChannelMap(const Translator& translator, Value x, const ir::Node* first, const Tensor* weights,
             int axis = -1);

  bool scales() const { return std::ranges::count(scale_, 1.0) < std::ssize(scale_); }
  bool shifts() const { return std::ranges::count(shift_, 0.0) < std::ssize(shift_); }
  Tensor scale() const;
  Tensor shift() const;

  Port scaled(Translator& translator, Value weights, const Order& order) const;

  // The values inside the run get the port too: all that is read of them is their shape.
  void set_results(Translator& translator, Port port, const Order& order) const;

 private:
  bool extend(const ir::Node& node, Value x);
  bool weights_stay_in_range();

  DType dtype_;
  const Tensor* weights_;
  int axis_;
  bool regroups_;
  std::vector<double> largest_weights_;  // Of each channel, once they are needed.
  std::vector<double> scale_;
  std::vector<double> shift_;
  ir::Values results_;
};

}  // namespace thaw::onnx
