#pragma once

// NumPy's files. Any byte order and memory order is read; pickles and records are refused. Strings are
// written as dtype S, and U is read as UTF-8. NumPy has no bfloat16, so it is written as float32.

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "io/file.h"
#include "thaw/tensor.h"

namespace thaw::io {

bool is_npy(std::string_view bytes);

// `origin` names the data in messages.
Tensor parse_npy(const Bytes& bytes, const std::string& origin);

Tensor read_npy(const std::string& path);
void write_npy(const std::string& path, const Tensor& tensor);

// What precedes the elements. `width` is that of the longest string.
std::string npy_header(DType dtype, const Shape& shape, size_t width);

inline constexpr std::string_view kLengthsSuffix = ".__lengths__";

// Dtype S drops a string's trailing zero bytes. Where that would lose any, write_npz() adds the array
// "NAME.__lengths__", which read_npz() applies and hides.
std::map<std::string, Tensor> read_npz(const std::string& path);
void write_npz(const std::string& path, const std::map<std::string, Tensor>& arrays);

std::vector<std::string> npz_names(const std::string& path);

// An array that is read some rows at a time. One in Fortran order is held whole.
class ArrayStream {
 public:
  static ArrayStream of_npy(const std::string& path);
  static ArrayStream of_npz(const std::string& path, const std::string& name);

  const Shape& shape() const { return shape_; }

  // There must be so many left. A scalar gives copies of itself.
  Tensor next(int64_t rows) { return next_(rows); }

 private:
  // `fill` gives the next of a .npy file's `size` bytes.
  ArrayStream(const std::string& origin, uint64_t size, std::function<void(std::span<char>)> fill);

  Shape shape_;
  std::function<Tensor(int64_t)> next_;
};

}  // namespace thaw::io
