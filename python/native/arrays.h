#pragma once

// Between NumPy's arrays and tensors. These need the interpreter's lock.

#include <nanobind/nanobind.h>

#include "thaw/model.h"

namespace thaw::python {

namespace nb = nanobind;

// From the key of a dict of feeds.
std::string input_name(nb::handle key);

// Makes the feeds of one call, and keeps alive the arrays whose memory they borrow.
class Lender {
 public:
  // An array in any layout, or whatever NumPy can make one of. The result keeps the value's own dtype.
  Tensor lend(nb::handle value, const TensorSpec& input);
  NamedTensors lend_all(const nb::dict& values);

 private:
  struct Release {
    void operator()(Py_buffer* view) const {
      PyBuffer_Release(view);
      delete view;
    }
  };
  using View = std::unique_ptr<Py_buffer, Release>;

  Tensor borrow(nb::handle array);

  std::vector<View> views_;
};

// To the input's dtype, which must be known. Needs no lock.
void convert_feed(Tensor& feed, const TensorSpec& input);

// Each in the dtype of the model's input, where that is known.
NamedTensors typed_for(const Model& model, NamedTensors feeds);

// The array takes the tensor's memory. Strings become an array of bytes objects, and bfloat16 float32.
nb::object to_array(Tensor tensor);

}  // namespace thaw::python
