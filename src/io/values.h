#pragma once

// Turns what a user types for an input into a tensor. Nothing is ever evaluated as code.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "thaw/tensor.h"

namespace thaw::io {

// What the model says about the input.
struct ExpectedValue {
  std::optional<DType> dtype;
  PartialShape shape;
  std::string name;
};

// What is left out here is found from the table, if the table leaves no doubt.
struct TableFormat {
  // Each throws if the option is misspelt.
  std::optional<char> separator_mark() const;
  std::optional<char> decimal_mark() const;

  std::optional<int> header_lines;
  std::optional<int> footer_lines;
  std::string separator;  // One character, or "tab". A space after it trims the cells of strings.
  std::string decimal;    // "." or ",".
};

// Gives an image's floats for a range of pixels.
using UnscaledImage = std::function<Tensor(std::string_view range)>;

struct ValueOptions {
  // How an image's pixels become floats: "0..1", "0..255", "-1..1", "imagenet" or "caffe".
  std::string pixels;

  // Receives a line for each choice made on the user's behalf, such as resizing an image.
  std::vector<std::string>* notes = nullptr;

  TableFormat table;

  // If this is given, an image for a float input is left here, for the caller to choose its range. The value
  // that is returned then has only the right type.
  UnscaledImage* unscaled = nullptr;

  int sample_rate = 0;  // That a sound must have, unless it is 0.
};

// `text` is one of:
//   a .npy, .csv, picture or WAV file;
//   a JSON literal: 100000, [[1,2]], "text", true;
//   @FILE, for the file's bytes as one string;
//   ramp, random or zeros, with an optional shape: ramp[1,784]. Without one, an unknown batch size is 1.
// The result has the expected dtype. Checking its shape is left to the model.
Tensor read_value(std::string_view text, const ExpectedValue& expected, const ValueOptions& options = {});

// In the expected dtype. A scalar or a vector also serves an input that is one column.
Tensor as_expected(const Tensor& value, const ExpectedValue& expected);

// Whether `text` asks for made-up values.
bool names_generator(std::string_view text);

// Converts only where nothing is lost but a float's last digits, and otherwise throws, naming an element.
Tensor convert_losslessly(const Tensor& tensor, DType dtype);

// In any case of letters.
bool has_extension(const std::string& path, std::string_view extension);

}  // namespace thaw::io
