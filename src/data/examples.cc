// Makes tf.Examples of named columns, for a model that parses them. Another reader gives the features.

#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "data/formats.h"
#include "io/npy.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

// An example's map of features is in field 1, and so are its entries, their keys and a list's values.
void add_feature(protozero::pbf_writer& map, const std::string& name, const Tensor& rows, int64_t row) {
  const int64_t count = rows.size() / rows.dim(0), first = row * count;
  if (count == 0) return;
  protozero::pbf_writer entry(map, 1);
  entry.add_string(1, name);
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

std::string serialized(std::span<const Field> features, std::span<const Tensor> values, int64_t row) {
  std::string bytes;
  {
    protozero::pbf_writer example(bytes), map(example, 1);
    for (size_t i = 0; i < features.size(); ++i) {
      if (values[i].defined()) add_feature(map, features[i].name, values[i], row);
    }
  }
  return bytes;
}

class ExampleChunk : public Chunk {
 public:
  ExampleChunk(std::unique_ptr<Chunk> columns, SharedRequest request)
      : columns_(std::move(columns)), request_(std::move(request)) {}

  int64_t size() const override { return columns_->size(); }
  std::string origin(int64_t row) const override { return columns_->origin(row); }

  // Rows whose features differ in length still come out as one batch.
  Examples decode() const override {
    Examples columns = columns_->decode();
    std::vector<std::pair<const Batch*, int64_t>> places(size());
    for (const Batch& batch : columns.batches) {
      for (int64_t i = 0; i < std::ssize(batch.rows); ++i) places[batch.rows[i]] = {&batch, i};
    }
    Examples examples = decode_each(size(), *request_, [&](int64_t index, Row& row) {
      const auto [batch, position] = places[index];
      if (!batch) fail("{}", columns.faults.at(index));
      std::span<const Tensor> rest = batch->values;
      for (size_t i = 0; i < row.values.size(); ++i) {
        const Field& field = request_->fields[i];
        if (!field.features.empty()) {
          row.values[i] =
              fitted(Tensor::vector<std::string>({serialized(field.features, rest, position)}), field);
        } else if (rest[0].defined()) {
          row.values[i] = io::slice_rows(rest[0], position, 1);
        }
        rest = rest.subspan(std::max<size_t>(field.features.size(), 1));
      }
    });
    examples.kept = std::move(columns.kept);
    return examples;
  }

 private:
  std::unique_ptr<Chunk> columns_;
  SharedRequest request_;
};

class ExampleReader : public Reader {
 public:
  ExampleReader(std::unique_ptr<Reader> columns, SharedRequest request)
      : columns_(std::move(columns)), request_(std::move(request)) {}

  std::unique_ptr<Chunk> read(int64_t count) override {
    std::unique_ptr<Chunk> chunk = columns_->read(count);
    return chunk ? std::make_unique<ExampleChunk>(std::move(chunk), request_) : nullptr;
  }

  double share_read() const override { return columns_->share_read(); }

 private:
  std::unique_ptr<Reader> columns_;
  SharedRequest request_;
};

// A NumPy file may hold the examples themselves.
bool holds_serialized(const std::string& path, const Request& request) {
  if (!io::has_extension(path, ".npz")) return io::has_extension(path, ".npy");
  const Names names(io::npz_names(path));
  return std::ranges::any_of(
      request.fields, [&](const Field& field) { return !field.features.empty() && names.has(field.name); });
}

}  // namespace

std::unique_ptr<Reader> open_as_examples(Opener open, const std::string& path, const SharedRequest& request) {
  if (holds_serialized(path, *request)) return open(path, request);
  const auto columns = std::make_shared<Request>(Request{{}, request->options});
  for (const Field& field : request->fields) {
    if (field.features.empty()) columns->fields.push_back(field);
    columns->fields.insert(columns->fields.end(), field.features.begin(), field.features.end());
  }
  return std::make_unique<ExampleReader>(open(path, columns), request);
}

}  // namespace thaw::data
