#pragma once

// Turns what a user types for an input into a tensor. Nothing is ever evaluated as code.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "thaw/tensor.h"

namespace thaw::formats {

// What the model says about the input.
struct ExpectedValue {
  std::optional<DType> dtype;
  PartialShape shape;
};

struct ValueOptions {
  // How an image's pixels become floats: "0..1", "0..255", "-1..1", "imagenet" or "caffe". Empty is "0..1".
  std::string pixels;

  // Receives a line for each choice made on the user's behalf, such as resizing an image.
  std::vector<std::string>* notes = nullptr;
};

// `text` is one of:
//   a .npy, .csv, JPEG or PNG file;
//   a JSON literal: 100000, [[1,2]], "text", true;
//   @FILE, for the file's bytes as one string;
//   ramp, random or zeros, with an optional shape: ramp[1,784]. Without one, an unknown batch size is 1.
// The result has the expected dtype. Checking its shape is left to the model.
Tensor read_value(std::string_view text, const ExpectedValue& expected, const ValueOptions& options = {});

// Converts only where nothing is lost but a float's last digits, and otherwise throws, naming an element.
Tensor convert_losslessly(const Tensor& tensor, DType dtype);

}  // namespace thaw::formats
