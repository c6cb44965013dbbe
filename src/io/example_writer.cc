#include "io/example_writer.h"

#include <protozero/pbf_writer.hpp>

// An example's map of features is in field 1, and so are its entries, their keys and a list's values.

namespace thaw::io {

void ExampleWriter::add(std::string_view name, const Tensor& rows, int64_t row) {
  const int64_t count = rows.size() / rows.dim(0), first = row * count;
  if (count == 0) return;
  protozero::pbf_writer map(features_), entry(map, 1);
  entry.add_string(1, name.data(), name.size());
  protozero::pbf_writer feature(entry, 2);
  if (rows.dtype() == DType::String) {
    protozero::pbf_writer list(feature, 1);
    for (const std::string& text : rows.values<std::string>().subspan(first, count)) list.add_bytes(1, text);
  } else if (rows.dtype() == DType::F32) {
    protozero::pbf_writer(feature, 2)
        .add_packed_float(1, rows.data<float>() + first, rows.data<float>() + first + count);
  } else {
    protozero::pbf_writer(feature, 3)
        .add_packed_int64(1, rows.data<int64_t>() + first, rows.data<int64_t>() + first + count);
  }
}

std::string ExampleWriter::serialized() const {
  std::string example;
  if (!features_.empty()) protozero::pbf_writer(example).add_message(1, features_);
  return example;
}

}  // namespace thaw::io
