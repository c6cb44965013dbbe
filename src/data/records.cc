// TFRecord files. A record is a length, its checksum, so many bytes, and their checksum.

#include <array>

#include "base/error.h"
#include "data/files.h"
#include "data/formats.h"
#include "io/checksum.h"
#include "io/example.h"
#include "io/field.h"
#include "io/foreign_files.h"
#include "io/input_stream.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

using RecordHeader = std::array<char, 12>;

// Nothing if its checksum is wrong.
std::optional<uint64_t> length_in(const RecordHeader& header) {
  const std::string_view bytes(header.data(), header.size());
  if (!io::Checksum().add(bytes.substr(0, 8)).matches(io::read_field<uint32_t>("TFRecord", bytes, 8)))
    return {};
  return io::read_field<uint64_t>("TFRecord", bytes, 0);
}

bool starts_with_record(const std::string& path, bool is_gzipped) {
  try {
    RecordHeader header;
    return io::InputStream(path, is_gzipped).read(header) == header.size() && length_in(header);
  } catch (const Error&) {
    return false;
  }
}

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

  // With its checksum at the end.
  void add(std::string record) { records_.push_back(std::move(record)); }

  int64_t size() const override { return std::ssize(records_); }
  std::string origin(int64_t row) const override {
    return fmt::format("{}, record {}", quote(path_), first_ + row + 1);
  }

  Examples decode() const override {
    return decode_each(size(), *request_, [&](int64_t index, Row& row) {
      const std::string_view stored = records_[index], record = stored.substr(0, stored.size() - 4);
      if (!io::Checksum().add(record).matches(io::read_field<uint32_t>("TFRecord", stored, record.size())))
        fail("it is damaged: its checksum is wrong");
      decode(record, row);
    });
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
  std::vector<std::string> records_;
};

class RecordReader : public Reader {
 public:
  // A plain file may start with gzip's mark, so that is tried last.
  RecordReader(const std::string& path, SharedRequest request)
      : stream_(path, !starts_with_record(path, false) && starts_with_record(path, true)),
        request_(std::move(request)) {}

  std::unique_ptr<Chunk> read(int64_t count) override {
    auto chunk = std::make_unique<RecordChunk>(stream_.path(), request_, next_);
    for (RecordHeader header; chunk->size() < count; ++next_) {
      const size_t size = stream_.read(header);
      if (size == 0) break;
      const std::optional<uint64_t> length = size == header.size() ? length_in(header) : std::nullopt;
      if (!length && next_ == 0) fail("{} is not a TFRecord file, plain or gzipped", quote(stream_.path()));
      if (!length)
        io::fail_as_damaged(stream_.path(), fmt::format("record {} has no valid length", next_ + 1));
      if (*length > io::kLongestRecord)
        fail("{}: it is larger than {} MB", chunk->origin(chunk->size()), io::kLongestRecord >> 20);
      std::string record(*length + 4, '\0');
      stream_.read_exactly(record);
      chunk->add(std::move(record));
    }
    return chunk->size() > 0 ? std::move(chunk) : nullptr;
  }

  double share_read() const override { return stream_.share_read(); }
  bool may_hold_pictures() const override { return true; }

 private:
  io::InputStream stream_;
  SharedRequest request_;
  int64_t next_ = 0;
};

}  // namespace

bool holds_records(const std::string& path) {
  return starts_with_record(path, false) || starts_with_record(path, true);
}

std::unique_ptr<Reader> open_records(const std::string& path, const SharedRequest& request) {
  return std::make_unique<RecordReader>(path, request);
}

}  // namespace thaw::data
