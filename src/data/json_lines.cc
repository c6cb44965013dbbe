// JSON Lines: on each line an object whose keys name the fields or, for a single field, its bare value.

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/limits.h"
#include "data/formats.h"
#include "io/input_stream.h"
#include "io/json_value.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

using Json = nlohmann::json;

Json parse_line(const std::string& text) {
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxRank) fail("it is nested more than {} deep", kMaxRank);
    return true;
  };
  try {
    // Parsing is slower with a callback, and few lines have brackets enough to need it.
    const bool may_be_deep =
        std::ranges::count_if(text, [](char c) { return c == '[' || c == '{'; }) > kMaxRank;
    return may_be_deep ? Json::parse(text, limit_depth) : Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("it is not valid JSON: {}\nwrite each example whole on one line",
         cause.substr(cause.find("] ") + 2));
  }
}

// What is no tensor, such as an object, is kept as its text.
Tensor kept_value(const Json& value) {
  if (value.is_null()) return {};
  const Json* first = &value;
  while (first->is_array() && !first->empty()) first = &first->front();
  for (const DType dtype : {first->is_number_integer() ? DType::I64 : DType::F64, DType::U64, DType::F64}) {
    try {
      return io::from_json(value, dtype);
    } catch (const Error&) {
      continue;
    }
  }
  return Tensor::scalar(value.dump());
}

Tensor field_value(const Json& value, const Field& field) {
  if (value.is_null()) {
    if (field.need == Field::Need::Required) fail("{} is null", quote(field.name));
    return field.need == Field::Need::Feature ? Tensor(field.dtype, {1, 0}) : Tensor();
  }
  const bool may_be_numbers = field.dtype != DType::String || value.empty();
  Tensor tensor;
  try {
    tensor = io::from_json(value, may_be_numbers ? field.dtype : DType::F64);
  } catch (const Error& error) {
    fail("in {}, {}", quote(field.name), error.what());
  }
  return fitted(io::as_row(tensor), field);
}

class JsonChunk : public Chunk {
 public:
  JsonChunk(std::string path, SharedRequest request) : path_(std::move(path)), request_(std::move(request)) {}

  void add(int64_t number, std::string_view line) { lines_.emplace_back(number, line); }

  int64_t size() const override { return std::ssize(lines_); }
  std::string origin(int64_t row) const override {
    return fmt::format("{}, line {}", quote(path_), lines_[row].first);
  }

  Examples decode() const override {
    return decode_each(size(), *request_,
                       [&](int64_t index, Row& row) { decode(parse_line(lines_[index].second), row); });
  }

 private:
  void decode(const Json& line, Row& row) const {
    const std::vector<Field>& fields = request_->fields;
    if (!line.is_object()) {
      const Field* field = sole_field(fields);
      if (!field) fail("it is not an object\ngive each input's value under its name");
      row.values[field - fields.data()] = field_value(line, *field);
      return;
    }
    std::vector<std::string> written;
    for (const auto& item : line.items()) written.push_back(item.key());
    const Names keys(std::move(written));
    for (size_t i = 0; i < row.kept.size(); ++i) {
      if (const std::optional<size_t> key = keys.find(request_->options.keep[i]))
        row.kept[i] = kept_value(line[keys[*key]]);
    }
    bool has_any = false;
    for (size_t i = 0; i < fields.size(); ++i) {
      const std::optional<size_t> key = keys.find(fields[i].name);
      if (!key && fields[i].need == Field::Need::Required) keys.fail_as_missing("it", "key", fields[i].name);
      row.values[i] = key ? field_value(line[keys[*key]], fields[i]) : field_value(nullptr, fields[i]);
      has_any |= key.has_value();
    }
    if (!has_any && !keys.empty()) keys.fail_as_missing("it", "key", fields[0].name);
  }

  std::string path_;
  SharedRequest request_;
  std::vector<std::pair<int64_t, std::string>> lines_;
};

class JsonReader : public Reader {
 public:
  JsonReader(const std::string& path, SharedRequest request) : lines_(path), request_(std::move(request)) {}

  std::unique_ptr<Chunk> read(int64_t count) override {
    auto chunk = std::make_unique<JsonChunk>(lines_.stream().path(), request_);
    for (std::string_view line; chunk->size() < count && !(line = lines_.next_filled()).empty();)
      chunk->add(lines_.line_number(), line);
    return chunk->size() > 0 ? std::move(chunk) : nullptr;
  }

  double share_read() const override { return lines_.stream().share_read(); }

 private:
  io::LineReader lines_;
  SharedRequest request_;
};

}  // namespace

std::unique_ptr<Reader> open_json_lines(const std::string& path, const SharedRequest& request) {
  return std::make_unique<JsonReader>(path, request);
}

}  // namespace thaw::data
