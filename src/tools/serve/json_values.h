#pragma once

// JSON values as tensors. simdjson's On Demand parser builds no tree, and lets through the bare words NaN and
// Infinity, which TensorFlow Serving's clients send. Its errors are exceptions of its own.

#include <simdjson.h>

#include "thaw/tensor.h"

namespace thaw::serve {

namespace json = simdjson::ondemand;

// Collects the elements of nested lists, and checks that they are not ragged.
class TensorReader {
 public:
  // `name` is for messages: input "x".
  TensorReader(std::string name, DType dtype);

  // A value or a nested list, as the next row of the tensor.
  void add_row(json::value value);

  // The same for the text in {"b64": TEXT}.
  void add_encoded_row(std::string_view text);

  int64_t rows() const { return rows_; }

  // While the JSON text still exists.
  Tensor take();

 private:
  void read(json::value value, size_t depth);
  void read_element(json::value value, std::string_view token);
  void convert_reals(int64_t first, int64_t end, Tensor& tensor) const;
  void note_element(size_t depth);
  [[noreturn]] void reject(std::string_view token) const;
  [[noreturn]] void reject_as_ragged() const;

  const std::string name_;
  const DType dtype_;
  int64_t rows_ = 0;
  Shape sizes_;  // Of a row. A size is unknown until the first list at its depth has ended.
  bool has_elements_ = false;
  std::vector<std::string_view>
      spellings_;  // Of floats, which are slow to convert, and so left for several threads.
  std::vector<int64_t> integers_;
  std::vector<std::string> strings_;
};

// Of the first token, without the white space after it.
std::string_view spelling_of(json::value value);

}  // namespace thaw::serve
