// Examples from TFRecord files.

#include "io/records.h"
#include "base/error.h"
#include "data/files.h"
#include "data/formats.h"
#include "io/example.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

// The features of one tf.Example, by name.
class FeatureMap {
 public:
  explicit FeatureMap(std::string_view example) {
    std::map<std::string_view, std::string_view> latest;
    io::for_each_feature(example,
                         [&](std::string_view name, std::string_view message) { latest[name] = message; });
    std::vector<std::string> names;
    for (const auto& [name, message] : latest) {
      names.emplace_back(name);
      messages_.push_back(message);
    }
    names_ = Names(std::move(names));
  }

  const Names& names() const { return names_; }

  // A vector, or a scalar if there is one value. Undefined if there is no such feature.
  Tensor find(const std::string& name) const {
    const std::optional<size_t> place = names_.find(name);
    if (!place) return {};
    io::FeatureValues pool;
    const io::Feature feature(messages_[*place], pool);
    if (feature.kind == io::Feature::Kind::None) return {};
    const Tensor all = feature.kind == io::Feature::Kind::Float ? Tensor::vector(pool.floats)
                       : feature.kind == io::Feature::Kind::Int64
                           ? Tensor::vector(pool.integers)
                           : Tensor::vector<std::string>({pool.bytes.begin(), pool.bytes.end()});
    return feature.size == 1 ? io::row_of(all, feature.first)
                             : io::slice_rows(all, feature.first, feature.size);
  }

 private:
  Names names_;
  std::vector<std::string_view> messages_;
};

class RecordChunk : public Chunk {
 public:
  RecordChunk(std::string path, SharedRequest request, int64_t first)
      : path_(std::move(path)), request_(std::move(request)), first_(first) {}

  void add(io::Record record) { records_.push_back(std::move(record)); }

  int64_t size() const override { return std::ssize(records_); }
  std::string origin(int64_t row) const override {
    return fmt::format("{}, record {}", quote(path_), first_ + row + 1);
  }

  Examples decode() const override {
    return decode_each(size(), *request_,
                       [&](int64_t index, Row& row) { decode(records_[index].contents(), row); });
  }

 private:
  void decode(std::string_view record, Row& row) const {
    const std::vector<Field>& fields = request_->fields;
    const Field* sole = sole_field(fields);
    const bool takes_bytes = sole && sole->dtype == DType::String;
    std::optional<FeatureMap> features;
    try {
      if (!takes_bytes || sole->features.empty() || !row.kept.empty()) features.emplace(record);
    } catch (const Error&) {
      if (!takes_bytes || !row.kept.empty()) throw;
    }
    for (size_t i = 0; i < row.kept.size(); ++i) row.kept[i] = features->find(request_->options.keep[i]);
    for (size_t i = 0; i < fields.size(); ++i) {
      const Field& field = fields[i];
      Tensor value = features && field.features.empty() ? features->find(field.name) : Tensor();
      // A model that takes text must not be given an example's bytes for it.
      const bool is_example = features && !features->names().empty();
      if (!value.defined() && (!field.features.empty() || (&field == sole && takes_bytes && !is_example)))
        value = Tensor::scalar(std::string(record));
      if (!value.defined()) {
        if (field.need == Field::Need::Required)
          features->names().fail_as_missing("it", "feature", field.name);
      } else if (value.dtype() == DType::String && value.rank() == 0) {
        row.values[i] = decode_media(value.item<std::string>(), field.name, field, request_->options);
      } else {
        row.values[i] = fitted(io::as_row(value), field);
      }
    }
  }

  std::string path_;
  SharedRequest request_;
  int64_t first_;
  std::vector<io::Record> records_;
};

class RecordReader : public Reader {
 public:
  RecordReader(const std::string& path, SharedRequest request)
      : records_(path), request_(std::move(request)) {}

  std::unique_ptr<Chunk> read(int64_t count) override {
    auto chunk = std::make_unique<RecordChunk>(records_.stream().path(), request_, next_);
    for (std::optional<io::Record> record; chunk->size() < count && (record = records_.next()); ++next_)
      chunk->add(std::move(*record));
    return chunk->size() > 0 ? std::move(chunk) : nullptr;
  }

  double share_read() const override { return records_.stream().share_read(); }
  bool may_hold_pictures() const override { return true; }

 private:
  io::RecordStream records_;
  SharedRequest request_;
  int64_t next_ = 0;
};

}  // namespace

std::unique_ptr<Reader> open_records(const std::string& path, const SharedRequest& request) {
  return std::make_unique<RecordReader>(path, request);
}

}  // namespace thaw::data
