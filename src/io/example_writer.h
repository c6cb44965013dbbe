#pragma once

// Making a tf.Example.

#include <string>
#include <string_view>

#include "thaw/tensor.h"

namespace thaw::io {

class ExampleWriter {
 public:
  // The values are one row of a string, float32 or int64 tensor. A feature without any is left out.
  void add(std::string_view name, const Tensor& rows, int64_t row);

  std::string serialized() const;

 private:
  std::string features_;
};

}  // namespace thaw::io
