// Makes tf.Examples of named columns, for a model that parses them. Another reader gives the features.

#include "base/error.h"
#include "data/formats.h"
#include "io/example_writer.h"
#include "io/npy.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

std::string serialized(std::span<const Field> features, std::span<const Tensor> values, int64_t row) {
  io::ExampleWriter example;
  for (size_t i = 0; i < features.size(); ++i) {
    if (values[i].defined()) example.add(features[i].name, values[i], row);
  }
  return example.serialized();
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
