#pragma once

// What a recurrent layer does at each step.

#include "frontends/keras/layers/call.h"

namespace thaw::keras {

// Its tensors have their channels last. The first of its states is also its output.
class Cell {
 public:
  // `call` is of the cell's own layer.
  explicit Cell(Call call);

  // Lists the weights of a cell's layer.
  static void prepare(Layer& layer, PartReader& reader);

  size_t state_count() const { return kind_ == Kind::Lstm ? 2 : 1; }

  // What the steps read of a sequence[time, n, ...]. A convolution is done now, for all of it. A product
  // stays in the loop: a pass takes it out again, and the exporter knows a cell by it.
  Value inputs_of(Value sequence) const;

  // Zeros, for such inputs.
  Value blank_state(Value inputs) const;

  Values step(Value input, const Values& state) const;

 private:
  enum class Kind : uint8_t { Simple, Gru, Lstm };

  static Kind kind_of(const Layer& layer);
  int gate_count() const { return kind_ == Kind::Lstm ? 4 : kind_ == Kind::Gru ? 3 : 1; }
  Value gates(Value all, int first, int count = 1) const;
  Value weight(std::string_view name) const;
  void read_cudnn_weights();
  Value recur(Value state, Value kernel) const;

  Call call_;
  Kind kind_;
  int spatial_rank_;  // 0 unless it convolves.
  Value kernel_, recurrent_kernel_, bias_, recurrent_bias_;
  int64_t units_;
};

}  // namespace thaw::keras
