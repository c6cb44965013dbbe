// NumPy files, whose arrays have a row for each example.

#include "base/error.h"
#include "data/formats.h"
#include "io/npy.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

class ArrayChunk : public Chunk {
 public:
  int64_t size() const override { return count; }
  std::string origin(int64_t row) const override {
    return fmt::format("{}, row {}", quote(path), first + row);
  }

  Examples decode() const override {
    Examples examples = decode_together(count, *request, [&](int64_t start, int64_t rows) {
      std::vector<Tensor> result(values.size());
      for (size_t i = 0; i < values.size(); ++i) {
        if (values[i].defined())
          result[i] = fitted(io::slice_rows(values[i], start, rows), request->fields[i]);
      }
      return result;
    });
    examples.kept.assign(kept.size(), {});
    for (size_t i = 0; i < kept.size(); ++i) {
      for (int64_t row = 0; row < count; ++row) examples.kept[i].push_back(io::row_of(kept[i], row));
    }
    return examples;
  }

  SharedRequest request;
  std::string path;
  int64_t first = 0, count = 0;
  std::vector<Tensor> values, kept;
};

class ArrayReader : public Reader {
 public:
  ArrayReader(const std::string& path, const SharedRequest& request)
      : path_(path), request_(request), is_archive_(io::has_extension(path, ".npz")) {
    std::vector<std::string> others = is_archive_ ? io::npz_names(path) : std::vector<std::string>();
    const Names names(others);
    for (const std::string& name : request->options.keep) {
      const std::optional<size_t> found = names.find(name);
      if (!found) names.fail_as_missing(quote(path), "array", name);
      kept_.push_back(open(names[*found]));
      std::erase(others, names[*found]);
    }
    for (const Field& field : request->fields) {
      std::optional<io::ArrayStream>& array = arrays_.emplace_back();
      if (const std::optional<size_t> found = names.find(field.name)) {
        array = open(names[*found]);
      } else if (&field == sole_field(request->fields) && (!is_archive_ || others.size() == 1)) {
        array = open(is_archive_ ? others[0] : "");
      } else if (field.need == Field::Need::Required) {
        names.fail_as_missing(quote(path), "array", field.name);
      }
      // What is wrong with every row is wrong with the file.
      if (array) in_file([&] { fitted(array->next(0), field); });
    }
  }

  std::unique_ptr<Chunk> read(int64_t count) override {
    auto chunk = std::make_unique<ArrayChunk>();
    chunk->count = std::min(count, rows_.value_or(1) - next_);
    if (chunk->count == 0) return nullptr;
    chunk->request = request_;
    chunk->path = path_;
    chunk->first = std::exchange(next_, next_ + chunk->count);
    for (std::optional<io::ArrayStream>& array : arrays_)
      chunk->values.push_back(array ? array->next(chunk->count) : Tensor());
    for (io::ArrayStream& array : kept_) chunk->kept.push_back(array.next(chunk->count));
    return chunk;
  }

  double share_read() const override {
    return static_cast<double>(next_) / std::max<double>(rows_.value_or(1), 1);
  }

 private:
  io::ArrayStream open(const std::string& name) {
    io::ArrayStream array =
        is_archive_ ? io::ArrayStream::of_npz(path_, name) : io::ArrayStream::of_npy(path_);
    if (array.shape().empty()) return array;
    if (rows_ && *rows_ != array.shape()[0])
      fail("in {}, {} has {} rows, but another array has {}\ngive each a row for each example", quote(path_),
           quote(name), array.shape()[0], *rows_);
    rows_ = array.shape()[0];
    return array;
  }

  void in_file(FunctionRef<void()> check) const {
    try {
      check();
    } catch (const Error& error) {
      fail("{}: {}{}", quote(path_), error.what(),
           error.has_advice() ? "" : "\nan array's first axis counts its examples");
    }
  }

  std::string path_;
  SharedRequest request_;
  bool is_archive_;
  std::vector<std::optional<io::ArrayStream>> arrays_;  // For each field.
  std::vector<io::ArrayStream> kept_;
  std::optional<int64_t> rows_;  // Scalars apply to every example, and alone make one.
  int64_t next_ = 0;
};

}  // namespace

std::map<std::string, Tensor> take_settings(const std::string& path, std::vector<Field>& fields) {
  if (!io::has_extension(path, ".npz")) return {};
  const Names names(io::npz_names(path));
  std::map<std::string, Tensor> settings;
  for (const Field& field : fields) {
    const std::optional<size_t> found = names.find(field.name);
    if (!found || !field.shape.value_or(Shape()).empty()) continue;
    io::ArrayStream array = io::ArrayStream::of_npz(path, names[*found]);
    if (array.shape().empty()) settings[field.name] = io::row_of(fitted(array.next(1), field), 0);
  }
  if (settings.size() == fields.size()) return {};
  std::erase_if(fields, [&](const Field& field) { return settings.contains(field.name); });
  return settings;
}

std::unique_ptr<Reader> open_arrays(const std::string& path, const SharedRequest& request) {
  return std::make_unique<ArrayReader>(path, request);
}

}  // namespace thaw::data
