#pragma once

// The reader of each format, and what they share.

#include "base/function_ref.h"
#include "data/listing.h"
#include "data/names.h"

namespace thaw::data {

// Chunks keep it alive.
struct Request {
  std::vector<Field> fields;
  ReadOptions options;
};
using SharedRequest = std::shared_ptr<const Request>;

std::unique_ptr<Reader> open_files(std::vector<ListedFile> files, const SharedRequest& request);
std::unique_ptr<Reader> open_table(const std::string& path, const SharedRequest& request);
std::unique_ptr<Reader> open_json_lines(const std::string& path, const SharedRequest& request);
std::unique_ptr<Reader> open_records(const std::string& path, const SharedRequest& request);
std::unique_ptr<Reader> open_arrays(const std::string& path, const SharedRequest& request);

using Opener = std::unique_ptr<Reader> (*)(const std::string& path, const SharedRequest& request);

// For fields of which some are tf.Examples, from a format that holds their features as columns.
std::unique_ptr<Reader> open_as_examples(Opener open, const std::string& path, const SharedRequest& request);

// Whether it starts as a TFRecord file does, gzipped or not.

// The field that takes what has no name: the only one, or the only one that is required. Null if there is
// none.
const Field* sole_field(const std::vector<Field>& fields);

// The shape in which the field takes one example that has the given shape, if it does.
std::optional<Shape> fitted_shape(const Shape& example, const Field& field);

// [rows, ...] in the field's dtype and shape. Throws if that would lose anything.
Tensor fitted(const Tensor& rows, const Field& field);

struct Row {
  std::vector<Tensor> values;  // [1, ...] for each field.
  std::vector<Tensor> kept;
};

// If `decode` throws, the row has a fault, and keeps what it has been given to keep by then.
Examples decode_each(int64_t count, const Request& request, FunctionRef<void(int64_t, Row&)> decode);

// The same for rows of one shape, which `decode` gives together unless one of them is bad.
Examples decode_together(int64_t count, const Request& request,
                         FunctionRef<std::vector<Tensor>(int64_t first, int64_t count)> decode);

}  // namespace thaw::data
