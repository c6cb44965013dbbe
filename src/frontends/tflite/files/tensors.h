#pragma once

// A .tflite file's tensors: their types, their quantisation and their stored values.

#include <map>
#include <tuple>

#include "frontends/tflite/files/model_file.h"
#include "io/file.h"
#include "io/flat_table.h"

namespace thaw::tflite {

// Nothing for the codes of handles, lists and the types that Thaw lacks.
std::optional<DType> dtype_from_code(int64_t code);

class TensorReader {
 public:
  TensorReader(const io::Bytes& file, io::FlatBuffer& buffer, std::vector<io::FlatTable> buffers)
      : file_(file), buffer_(buffer), buffers_(std::move(buffers)) {}

  TensorInfo read(io::FlatTable table);

  std::string_view bytes_of(uint32_t buffer) const;
  std::string_view span_of(uint64_t offset, uint64_t size) const;  // Of the whole file.

 private:
  // As a vector. Tensors that share their bytes share its storage.
  Tensor elements_in(std::string_view bytes, int type);

  const io::Bytes& file_;
  io::FlatBuffer& buffer_;
  const std::vector<io::FlatTable> buffers_;
  std::map<std::tuple<const char*, size_t, int>, Tensor> decoded_;
};

}  // namespace thaw::tflite
