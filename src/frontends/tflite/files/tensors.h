#pragma once

// A .tflite file's tensors: their types, their quantisation and their stored values.

#include <map>
#include <tuple>

#include "frontends/tflite/files/flat_table.h"
#include "frontends/tflite/files/model_file.h"
#include "io/file.h"

namespace thaw::tflite {

// Nothing for the codes of handles, lists and the types that Thaw lacks.
std::optional<DType> dtype_from_code(int64_t code);

class TensorReader {
 public:
  TensorReader(const io::Bytes& file, FlatBuffer& buffer, std::vector<FlatTable> buffers)
      : file_(file), buffer_(buffer), buffers_(std::move(buffers)) {}

  TensorInfo read(FlatTable table);

  std::string_view bytes_of(uint32_t buffer) const;
  std::string_view span_of(uint64_t offset, uint64_t size) const;  // Of the whole file.

 private:
  // As a vector. Tensors that share their bytes share its storage.
  Tensor elements_in(std::string_view bytes, int type);

  const io::Bytes& file_;
  FlatBuffer& buffer_;
  const std::vector<FlatTable> buffers_;
  std::map<std::tuple<const char*, size_t, int>, Tensor> decoded_;
};

}  // namespace thaw::tflite
