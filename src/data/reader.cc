// Tells what each path holds, and reads one after another.

#include "data/reader.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "data/formats.h"
#include "data/table_layout.h"
#include "io/input_stream.h"
#include "io/records.h"
#include "io/rows.h"

namespace thaw::data {
namespace {

struct Format {
  std::string_view extension;
  Opener open;
};

constexpr Format kFormats[] = {
    {".csv", open_table},           {".tsv", open_table},         {".csv.gz", open_table},
    {".tsv.gz", open_table},        {".jsonl", open_json_lines},  {".ndjson", open_json_lines},
    {".jsonl.gz", open_json_lines}, {".npy", open_arrays},        {".npz", open_arrays},
    {".tfrecord", open_records},    {".tfrecords", open_records},
};

Opener opener_by_name(const std::string& path) {
  for (const Format& format : kFormats) {
    if (io::has_extension(path, format.extension)) return format.open;
  }
  return nullptr;
}

// Null for a file that is one example. Shards of records go by many names.
Opener opener_for(const std::string& path) {
  if (const Opener open = opener_by_name(path)) return open;
  return !has_media_extension(path) && io::holds_records(path) ? open_records : nullptr;
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

// Its pictures and sounds or, if it has none, its files of many examples.
std::vector<std::string> data_in_folder(const std::string& folder, const ReadOptions& options) {
  const std::vector<std::string> all = list_folder(folder);
  std::vector<std::string> used, others;
  // An earlier output may lie among them, and to open it would make it an input.
  for (const std::string& path : all)
    (!opener_by_name(path) && is_media_file(path) ? used : others).push_back(path);
  if (used.empty()) {
    others.clear();
    for (const std::string& path : all) (opener_for(path) ? used : others).push_back(path);
  }
  if (used.empty()) fail("the folder {} holds no pictures, WAV files or other data", quote(folder));
  if (!others.empty()) {
    options.note(fmt::format("{} file(s) of another kind in {} are left out, such as {}", others.size(),
                             quote(folder), quote(others[0])));
  }
  return used;
}

bool starts_with_example(const std::string& table, Request request) {
  request.options.note = [](const std::string&) {};
  try {
    const std::unique_ptr<Chunk> first = open_table(table, std::make_shared<const Request>(request))->read(1);
    return first && first->decode().faults.empty();
  } catch (const Error&) {
    return false;
  }
}

// A table is a list only for an input of numbers, and not if it has those: to one of strings, a path is text.
std::optional<std::vector<ListedFile>> files_listed_in(const std::string& path,
                                                       const std::vector<Field>& fields,
                                                       const ReadOptions& options) {
  if (io::has_extension(path, ".txt")) return read_file_list(path);
  const Field* field = sole_field(fields);
  if (opener_by_name(path) != open_table || !field || field->dtype == DType::String ||
      has_own_columns(path, *field, options.table) || starts_with_example(path, {fields, options}))
    return {};
  return read_file_table(path, options);
}

// Opens each file only when its turn comes.
class FileSequence : public Reader {
 public:
  FileSequence(std::vector<std::string> paths, SharedRequest request)
      : paths_(std::move(paths)), request_(std::move(request)) {
    for (const std::string& path : paths_) starts_.push_back(starts_.back() + io::InputStream(path).size());
    open_current();
  }

  std::unique_ptr<Chunk> read(int64_t count) override {
    for (;; open_current()) {
      std::unique_ptr<Chunk> chunk = reader_->read(count);
      if (chunk || current_ + 1 == paths_.size()) return chunk;
      ++current_;
    }
  }

  double share_read() const override {
    return std::lerp(starts_[current_], starts_[current_ + 1], reader_->share_read()) /
           std::max(starts_.back(), 1.0);
  }

  bool may_hold_pictures() const override { return reader_->may_hold_pictures(); }

 private:
  void open_current() {
    const std::string& path = paths_[current_];
    const Opener open = opener_for(path);
    const bool makes_examples =
        std::ranges::any_of(request_->fields, [](const Field& field) { return !field.features.empty(); });
    reader_ = makes_examples && open != open_records ? open_as_examples(open, path, request_)
                                                     : open(path, request_);
    if (open == open_table && !makes_examples && paths_.size() > 1) expect_same_order(path);
  }

  // Columns that are taken in their order must not change places from one table to the next.
  void expect_same_order(const std::string& path) {
    const Field* sole = sole_field(request_->fields);
    if (!sole) return;
    const TableLayout layout = find_layout(path, *request_);
    if (layout.names.empty()) return;
    const std::vector<size_t>& columns = layout.columns[sole - request_->fields.data()];
    std::set<std::string> seen;
    for (size_t place = 0; place < columns.size(); ++place) {
      const std::string& name = layout.names[columns[place]];
      if (!seen.insert(name).second) continue;
      const auto& [first_place, first_path] = places_.try_emplace(name, place, path).first->second;
      if (first_place == place) continue;
      fail(
          "the column {} is value {} of {} in {}, but value {} in {}\ngive the tables' columns the same "
          "order",
          quote(name), first_place + 1, quote(sole->name), quote(first_path), place + 1, quote(path));
    }
  }

  std::vector<std::string> paths_;
  SharedRequest request_;
  std::vector<double> starts_ = {0};  // In bytes, as if the files were one.
  size_t current_ = 0;
  std::map<std::string, std::pair<size_t, std::string>>
      places_;  // By column: its first place, and the table.
  std::unique_ptr<Reader> reader_;
};

}  // namespace

std::unique_ptr<Reader> open_reader(const std::vector<std::string>& paths, const std::vector<Field>& fields,
                                    const ReadOptions& options) {
  std::vector<ListedFile> single;
  std::vector<std::string> many;
  const auto add = [&](const std::string& path) {
    opener_for(path) ? many.push_back(path) : single.push_back({path});
  };
  for (const std::string& path : paths) {
    if (is_folder(path)) {
      std::ranges::for_each(data_in_folder(path, options), add);
    } else if (std::optional<std::vector<ListedFile>> listed = files_listed_in(path, fields, options)) {
      std::ranges::move(*listed, std::back_inserter(single));
    } else if (const io::InputStream readable(path); opener_for(path) || is_media_file(path)) {
      add(path);
    } else {
      fail(
          "{} is not data that Thaw reads\n"
          "give pictures, WAV files, a folder or a list of them, or .csv, .jsonl, .tfrecord, .npy or .npz",
          quote(path));
    }
  }
  if (!single.empty() && !many.empty()) {
    fail("{} is one example, but {} holds many\ngive only one kind at a time", quote(single[0].path),
         quote(many[0]));
  }
  const auto request = std::make_shared<const Request>(Request{fields, options});
  if (many.empty()) return open_files(std::move(single), request);
  return std::make_unique<FileSequence>(std::move(many), request);
}

bool holds_examples(const std::string& path) { return is_folder(path) || opener_for(path); }

std::vector<Tensor> read_all(Reader& reader) {
  constexpr int64_t kRowsAtOnce = 4096;
  std::vector<std::vector<Tensor>> parts;  // By field.
  while (const std::unique_ptr<Chunk> chunk = reader.read(kRowsAtOnce)) {
    const Examples examples = chunk->decode();
    if (!examples.faults.empty()) fail("{}", first_fault(*chunk, examples));
    for (const Batch& batch : examples.batches) {
      parts.resize(batch.values.size());
      for (size_t i = 0; i < parts.size(); ++i) {
        const auto shape = [](const Tensor& rows) {
          return rows.defined() ? io::row_of(rows, 0).shape() : PartialShape();
        };
        parts[i].push_back(batch.values[i]);
        if (shape(parts[i].back()) != shape(parts[i].front()))
          fail("{}: its shape differs from the first example's\nuse `thaw predict`",
               chunk->origin(batch.rows[0]));
      }
    }
  }
  if (parts.empty()) fail("the data holds no examples");
  std::vector<Tensor> values;
  for (const std::vector<Tensor>& rows : parts)
    values.push_back(rows[0].defined() ? io::join_rows(rows) : Tensor());
  return values;
}

std::map<std::string, Tensor> read_feeds(Reader& reader, const std::vector<Field>& fields) {
  const std::vector<Tensor> values = read_all(reader);
  std::map<std::string, Tensor> feeds;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!values[i].defined()) continue;
    const bool is_batch = fields[i].takes_batch(values[i]);
    if (!is_batch && values[i].dim(0) > 1)
      fail("there are {} examples, but {} takes one at a time\nuse `thaw predict`", values[i].dim(0),
           quote(fields[i].name));
    feeds[fields[i].name] = is_batch ? values[i] : io::row_of(values[i], 0);
  }
  return feeds;
}

std::string located(const Chunk& chunk, int64_t row, const std::string& fault) {
  const std::string origin = chunk.origin(row);
  return fault.starts_with(origin) ? fault : origin + ": " + fault;
}

std::string first_fault(const Chunk& chunk, const Examples& examples) {
  const auto& [row, fault] = *examples.faults.begin();
  return located(chunk, row, fault);
}

}  // namespace thaw::data
