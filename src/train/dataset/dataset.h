#pragma once

// The examples and labels of a training run.

#include <string>
#include <vector>

#include "ir/type.h"
#include "train/dataset/column.h"
#include "train/loss.h"

namespace thaw::train {

struct Examples {
  int64_t count() const { return labels.defined() ? labels.dim(0) : 0; }
  int64_t row_of(int64_t example) const { return rows.empty() ? example : rows[example]; }

  // Shares the inputs.
  Examples subset(std::span<const int32_t> examples) const;

  // A copy of one input of all the examples.
  Tensor gathered(size_t input) const;

  std::vector<Column> inputs;
  Tensor labels;              // For the cross-entropy int32[count], and otherwise float32[count, width].
  std::vector<int32_t> rows;  // Of the inputs, for each example. Empty if they are in order.
};

// One input of one example, as the data holds it.
struct InputType {
  // As a model gets so many.
  ir::Type batch_of(int64_t count) const;

  std::string name;  // Of the model's input. Empty if the data has just one, and leaves that open.
  DType dtype = DType::F32;
  Shape shape;
  bool is_pixels = false;  // Of uint8, which reach the model scaled, as float32.
};

// A model sees a pixel as pixel / divisor + offset.
struct PixelScale {
  double divisor = 255;
  double offset = 0;
};

// Only `train` is never empty.
struct Dataset {
  bool has_pixels() const { return std::ranges::any_of(inputs, &InputType::is_pixels); }

  std::vector<InputType> inputs;
  Examples train;
  Examples validation;
  Examples test;
  Loss loss = Loss::CrossEntropy;  // That the labels were read for.
  int64_t width = 0;  // How many numbers a model gives for an example: classes, labels or values.
  std::vector<std::string> class_names;   // For each of those, if they have names.
  std::string unlabelled_class;           // Of two named classes that are one label, the first.
  std::vector<std::string> column_names;  // Of a table that feeds a single input.
  PixelScale pixels;
  std::string pixel_range;  // In which the model gets its pictures, if that is known.
};

}  // namespace thaw::train
