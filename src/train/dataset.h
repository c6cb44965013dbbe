#pragma once

// The examples and labels of a training run.

#include <optional>
#include <string>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::train {

struct Examples {
  int64_t count() const { return labels.defined() ? labels.size() : 0; }

  Tensor inputs;  // [count, ...], of uint8 pixels or of float32.
  Tensor labels;  // int32[count], each below Dataset::classes.
};

// A net sees a uint8 pixel as pixel / divisor + offset. It sees floats as they are.
struct PixelScale {
  double divisor = 255;
  double offset = 0;
};

// The parts agree in their inputs' dtype and shape. Only `train` is never empty.
struct Dataset {
  Shape example() const { return {train.inputs.shape().begin() + 1, train.inputs.shape().end()}; }

  Examples train;
  Examples validation;
  Examples test;
  int64_t classes = 0;
  PixelScale pixels;
};

struct DataOptions {
  // How many of the last training examples validate instead. By default a sixth, unless the data has a
  // validation part of its own. From data that is grouped by class, they are taken at even intervals.
  std::optional<int64_t> validation;
  int64_t classes = 0;                        // By default the training labels tell.
  std::vector<std::string>* notes = nullptr;  // Receives the choices that were made on the way.
};

// A folder of IDX files, or a .npz. Throws for anything in it that training would trip over.
Dataset read_dataset(const std::string& path, const DataOptions& options = {});

// The same for IDX files that lie anywhere.
Dataset read_idx_files(const std::vector<std::string>& paths, const DataOptions& options = {});

}  // namespace thaw::train
