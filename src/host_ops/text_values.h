#pragma once

// Values to text and back, as TensorFlow spells them.

#include "host_ops/operands.h"

namespace thaw::host_ops {

// The parts of a printf conversion. Negative numbers leave a part out.
struct NumberFormat {
  int64_t width = -1;
  int64_t precision = -1;
  char notation = 'f';  // Or 'e' or 'g'.
  std::string flag;
};

Tensor to_text(const Tensor& values, const NumberFormat& format);

// Nested in brackets, with only `edge` items at each end of an axis unless that is negative.
std::string summarize(const Tensor& values, int64_t edge);

// Sets one element of a string, float or integer tensor. White space may surround a number.
void parse_element(std::string_view text, Tensor& values, int64_t position);

Tensor parse_numbers(const Tensor& text, DType dtype);

struct CsvOptions {
  char delimiter = ',';
  bool quotes = true;
  std::string missing;  // Stands for an empty field.
  Integers columns;     // Those to keep, ascending; or none, for all.
};

// One tensor for each column, with the records' shape. A column whose default is empty must be present.
Tensors parse_csv(const Tensor& records, std::span<const Tensor> defaults, const CsvOptions& options);

}  // namespace thaw::host_ops
