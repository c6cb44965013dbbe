#include "train/dataset.h"

#include <array>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/shape.h"
#include "base/text.h"
#include "io/idx.h"
#include "io/npy.h"
#include "train/labels.h"

namespace thaw::train {
namespace {

enum DataPart : uint8_t { kTrainingPart, kValidationPart, kTestPart, kDataParts };

struct StoredArray {
  std::string name;  // Quoted. Empty if there is no such array.
  Tensor value;
};

struct StoredPart {
  bool empty() const { return inputs.name.empty() && labels.name.empty(); }

  StoredArray inputs;
  StoredArray labels;
};

using StoredParts = std::array<StoredPart, kDataParts>;

// In lower case: "Train-images.idx3" is {"train", "images", "idx3"}, and "trainX" is {"train", "x"}.
std::vector<std::string> words_of(const std::string& name) {
  std::string spaced;
  uint8_t previous = 0;
  for (const uint8_t letter : name) {
    if (std::islower(previous) && std::isupper(letter)) spaced += ' ';
    spaced += std::isalnum(letter) ? static_cast<char>(std::tolower(letter)) : ' ';
    previous = letter;
  }
  return split(spaced, ' ');
}

// Files and arrays are told apart by the words in their names. Others are passed over.
void store_array(StoredParts& parts, const std::string& name, FunctionRef<Tensor()> read) {
  const std::vector<std::string> words = words_of(name);
  const auto says = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  const bool is_labels = says({"y", "label", "labels", "target", "targets"});
  const bool is_inputs = says({"x", "image", "images", "inputs", "features", "data"});
  if ((!is_labels && !is_inputs) || says({"names"})) return;
  StoredPart& part = parts[says({"test", "testing", "t10k"})      ? kTestPart
                           : says({"val", "valid", "validation"}) ? kValidationPart
                                                                  : kTrainingPart];
  StoredArray& array = is_labels ? part.labels : part.inputs;
  if (!array.name.empty())
    fail("{} and {} claim the same part of the data\nkeep one of them", array.name, quote(name));
  array = {quote(name), read()};
}

std::vector<std::string> idx_files_in(const std::filesystem::path& folder) {
  // A file is often there both gzipped and unpacked.
  std::map<std::vector<std::string>, std::set<std::string>> copies;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    std::vector<std::string> words = words_of(name);
    if (!words.empty() && words.back() == "gz") words.pop_back();
    const auto idx =
        std::ranges::find_if(words, [](const std::string& word) { return word.starts_with("idx"); });
    const bool ends_as_idx = idx != words.end() && (idx + 1 == words.end() || words.back() == "ubyte" ||
                                                    words.back() == "int" || words.back() == "float");
    if (ends_as_idx && !name.starts_with('.') && !entry.is_directory()) copies[words].insert(name);
  }
  if (error) fail("cannot read {}: {}", quote(folder.string()), error.message());
  std::vector<std::string> paths;
  for (const auto& copy : copies) paths.push_back(folder / *copy.second.begin());
  return paths;
}

StoredParts read_idx_parts(const std::vector<std::string>& paths) {
  StoredParts parts;
  for (const std::string& path : paths)
    store_array(parts, std::filesystem::path(path).filename(), [&] { return io::read_idx(path); });
  return parts;
}

StoredParts read_archive(const std::string& path) {
  StoredParts parts;
  for (const auto& array : io::read_npz(path)) store_array(parts, array.first, [&] { return array.second; });
  return parts;
}

Tensor read_inputs(const StoredArray& stored, std::vector<std::string>& notes) {
  if (stored.value.dtype() == DType::U8) return stored.value;
  Tensor inputs = convert(stored.value, DType::F32);
  const auto values = inputs.values<float>();
  float largest = 0;
  for (const float& value : values) {
    if (!std::isfinite(value)) {
      fail("example {} in {} holds {}\ninputs must be finite float32 numbers",
           (&value - values.data()) / (inputs.size() / inputs.dim(0)), stored.name,
           std::isnan(value) ? "a NaN" : "an infinity");
    }
    largest = std::max(largest, value);
  }
  if (largest == UINT8_MAX) {
    notes.push_back(fmt::format("{} reaches 255, but only uint8 is scaled as pixels, and it is {}",
                                stored.name, name_of(stored.value.dtype())));
  }
  return inputs;
}

Examples read_examples(const StoredPart& part, std::vector<std::string>& notes) {
  if (part.empty()) return {};
  if (part.labels.name.empty()) fail("there are no labels for the examples {}", part.inputs.name);
  if (part.inputs.name.empty()) fail("there are no examples for the labels {}", part.labels.name);
  for (const StoredArray* array : {&part.inputs, &part.labels}) {
    const Tensor& value = array->value;
    if (!is_plain(value.dtype()) || is_complex(value.dtype()))
      fail("{} is of type {}\ngive real numbers", array->name, name_of(value.dtype()));
    if (value.rank() == 0 || value.size() == 0 || value.dim(0) > INT32_MAX) {
      fail("{} has shape {}\nits first axis must count from 1 to {} examples, none empty", array->name,
           thaw::to_string(value.shape()), INT32_MAX);
    }
  }
  if (part.inputs.value.dim(0) != part.labels.value.dim(0)) {
    fail("{} has {} examples, but {} has {} labels", part.inputs.name, part.inputs.value.dim(0),
         part.labels.name, part.labels.value.dim(0));
  }
  return {read_inputs(part.inputs, notes), read_labels(part.labels.value, part.labels.name)};
}

std::string example_type(const Tensor& inputs) {
  return fmt::format("{}{}", name_of(inputs.dtype()), thaw::to_string(std::span(inputs.shape()).subspan(1)));
}

// Shares the elements.
Tensor rows_of(Tensor all, int64_t first, int64_t count) {
  Shape shape = all.shape();
  std::byte* start = all.bytes() + all.byte_size() / shape[0] * first;
  shape[0] = count;
  return {all.dtype(), shape, std::shared_ptr<void>(all.storage(), start)};
}

// Whether each class's examples lie together, as in data that was sorted or read folder by folder.
bool is_grouped(const Tensor& labels) {
  std::set<int32_t> seen;
  int32_t previous = -1;
  for (const int32_t label : labels.values<int32_t>()) {
    if (label != previous && !seen.insert(label).second) return false;
    previous = label;
  }
  return true;
}

// Moves `count` evenly spaced rows to the end.
Tensor with_sample_last(const Tensor& all, int64_t count) {
  Tensor moved(all.dtype(), all.shape());
  const int64_t rows = all.dim(0);
  const size_t bytes = all.byte_size() / rows;
  for (int64_t row = 0, sampled = 0; row < rows; ++row) {
    const bool is_sampled = (row + 1) * count / rows > sampled;
    const int64_t place = is_sampled ? rows - count + sampled++ : row - sampled;
    std::copy_n(all.bytes() + row * bytes, bytes, moved.bytes() + place * bytes);
  }
  return moved;
}

void hold_out(Dataset& data, int64_t count, std::vector<std::string>& notes) {
  Examples all = data.train;
  const int64_t kept = all.count() - count;
  if (kept < 1) fail("--validation {} leaves none of the {} examples to train on", count, all.count());
  data.validation = {};
  if (count == 0) return;
  if (is_grouped(all.labels)) {
    notes.emplace_back("the examples are grouped by class, so evenly spaced ones validate, not the last");
    all = {with_sample_last(all.inputs, count), with_sample_last(all.labels, count)};
  }
  data.train = {rows_of(all.inputs, 0, kept), rows_of(all.labels, 0, kept)};
  data.validation = {rows_of(all.inputs, kept, count), rows_of(all.labels, kept, count)};
}

Dataset assemble(StoredParts stored, const DataOptions& options) {
  constexpr int64_t kValidationShare = 6;  // MNIST's customary 50,000 and 10,000.
  std::vector<std::string> unheard;
  std::vector<std::string>& notes = options.notes ? *options.notes : unheard;
  if (stored[kTrainingPart].empty()) {
    if (stored[kTestPart].empty()) fail("the data has no training part");
    notes.emplace_back("the data has no training part, so its test part takes that place");
    std::swap(stored[kTrainingPart], stored[kTestPart]);
  }

  Dataset data{.classes = options.classes};
  if (data.classes == 1 || data.classes > kMostClasses)
    fail("there must be from 2 to {} classes, not {}", kMostClasses, data.classes);
  Examples* const parts[] = {&data.train, &data.validation, &data.test};
  for (int i = 0; i < kDataParts; ++i) {
    const Examples& part = *parts[i] = read_examples(stored[i], notes);
    if (part.count() == 0) continue;
    if (data.classes == 0) data.classes = count_classes(part.labels, stored[i].labels.name);
    expect_classes(part.labels, stored[i].labels.name, data.classes);
    if (example_type(part.inputs) != example_type(data.train.inputs)) {
      fail("the examples in {} are {}, but those in {} are {}", stored[i].inputs.name,
           example_type(part.inputs), stored[kTrainingPart].inputs.name, example_type(data.train.inputs));
    }
  }
  if (options.validation || data.validation.count() == 0)
    hold_out(data, options.validation.value_or(data.train.count() / kValidationShare), notes);
  return data;
}

}  // namespace

Dataset read_dataset(const std::string& path, const DataOptions& options) {
  std::error_code absent;
  const bool is_folder = std::filesystem::is_directory(path, absent);
  StoredParts stored = is_folder ? read_idx_parts(idx_files_in(path)) : read_archive(path);
  if (std::ranges::all_of(stored, &StoredPart::empty)) {
    fail("{} holds no training data\n{}", quote(path),
         is_folder ? "name its files train-images-idx3-ubyte and train-labels-idx1-ubyte, with or without .gz"
                   : "name its arrays x_train and y_train, as in np.savez(path, x_train=x, y_train=y)");
  }
  return assemble(std::move(stored), options);
}

Dataset read_idx_files(const std::vector<std::string>& paths, const DataOptions& options) {
  return assemble(read_idx_parts(paths), options);
}

}  // namespace thaw::train
