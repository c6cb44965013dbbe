#include "train/dataset/stored.h"

#include <cmath>
#include <filesystem>
#include <set>

#include "base/convert.h"
#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "train/dataset/labels.h"

namespace thaw::train {
namespace {

void expect_examples(DType dtype, const Shape& shape, const std::string& source) {
  if (is_complex(dtype)) fail("{} is of type {}\ngive real numbers", source, name_of(dtype));
  if (shape.empty() || element_count(shape) == 0 || shape[0] > INT32_MAX) {
    fail("{} has shape {}\nits first axis must count from 1 to {} examples, none empty", source,
         thaw::to_string(shape), INT32_MAX);
  }
}

void expect_finite(const StoredInput& stored, const DataOptions& options) {
  const DType dtype = stored.values.dtype();
  if (dtype == DType::U8 || dtype == DType::String) return;
  float largest = 0;
  stored.values.for_each_block([&](int64_t first, const Tensor& rows) {
    const Tensor floats = convert(rows, DType::F32);
    for (const float& value : floats.values<float>()) {
      if (!std::isfinite(value)) {
        fail("example {} in {} holds {}\ninputs must be finite float32 numbers",
             first + (&value - floats.data<float>()) / (rows.size() / rows.dim(0)), stored.source,
             std::isnan(value) ? "a NaN" : "an infinity");
      }
      largest = std::max(largest, value);
    }
  });
  if (largest == UINT8_MAX && stored.input.empty()) {
    options.note(fmt::format("{} reaches 255, but only uint8 is scaled as pixels, and it is {}",
                             stored.source, name_of(dtype)));
  }
}

void check_part(StoredPart& part, const DataOptions& options) {
  if (!part.labels.defined()) fail("there are no labels for the examples {}", part.inputs[0].source);
  if (part.inputs.empty()) fail("there are no examples for the labels {}", part.labels_source);
  std::ranges::sort(part.inputs, {}, &StoredInput::input);
  for (const StoredInput& input : part.inputs)
    expect_examples(input.values.dtype(), input.values.shape(), input.source);
  expect_examples(part.labels.dtype(), part.labels.shape(), part.labels_source);
  for (const StoredInput& input : part.inputs) {
    if (input.values.count() != part.labels.dim(0)) {
      fail("{} has {} examples, but {} has {} labels", input.source, input.values.count(), part.labels_source,
           part.labels.dim(0));
    }
    expect_finite(input, options);
  }
}

InputType type_of_input(const StoredInput& stored, bool is_alone, const DataOptions& options) {
  InputType type{stored.input, stored.values.dtype(), stored.values.item()};
  // Beside other inputs, bytes may as well be a mask or a category.
  const auto input = std::ranges::find(options.inputs, type.name, &TensorSpec::name);
  const bool takes_floats = input == options.inputs.end() || is_float(input->dtype.value_or(DType::F32));
  type.is_pixels = type.dtype == DType::U8 &&
                   (type.name.empty() || (takes_floats && (is_alone || type.shape.size() >= 2)));
  return type;
}

// A model gets every part in the training part's types.
Column as_in_training(const StoredInput& stored, const StoredInput& training) {
  const auto text = [](const Column& column) {
    return fmt::format("{}{}", name_of(column.dtype()), thaw::to_string(column.item()));
  };
  const DType dtype = training.values.dtype();
  const auto is_number = [](DType one) { return is_plain(one) && one != DType::U8; };
  const bool is_alike =
      stored.values.dtype() == dtype || (is_number(dtype) && is_number(stored.values.dtype()));
  if (!is_alike || stored.values.item() != training.values.item()) {
    fail("the examples in {} are {}, but those in {} are {}", stored.source, text(stored.values),
         training.source, text(training.values));
  }
  if (stored.values.dtype() == dtype) return stored.values;
  ColumnWriter converted;
  stored.values.for_each_block([&](int64_t, const Tensor& rows) {
    converted.append(is_float(dtype) ? convert(rows, dtype) : io::convert_losslessly(rows, dtype));
  });
  return std::move(converted).finish();
}

std::vector<Column> inputs_of(const StoredPart& part, const StoredPart& training) {
  const auto sources = [](const StoredPart& one) {
    std::vector<std::string> names;
    for (const StoredInput& input : one.inputs) names.push_back(input.source);
    return join(names, ", ");
  };
  if (!std::ranges::equal(part.inputs, training.inputs, {}, &StoredInput::input, &StoredInput::input))
    fail("one part of the data has {}, and another {}\ngive each the same inputs", sources(training),
         sources(part));
  std::vector<Column> columns;
  for (size_t i = 0; i < part.inputs.size(); ++i)
    columns.push_back(as_in_training(part.inputs[i], training.inputs[i]));
  return columns;
}

// Whether equal labels lie together, as in data that was read folder by folder, or values are sorted.
bool is_ordered_by_label(const Dataset& data) {
  const std::vector<double> labels = to_doubles(data.train.labels);
  const int64_t width = std::ssize(labels) / data.train.count();
  if (is_regression(data.loss))
    return width == 1 && (std::ranges::is_sorted(labels) || std::ranges::is_sorted(labels, std::greater()));
  std::set<std::vector<double>> seen;
  for (auto row = labels.begin(); row != labels.end(); row += width) {
    const bool repeats = row != labels.begin() && std::equal(row - width, row, row);
    if (!repeats && !seen.emplace(row, row + width).second) return false;
  }
  return true;
}

void hold_out(Dataset& data, int64_t count, const DataOptions& options) {
  const Examples all = data.train;
  if (count >= all.count())
    fail("--validation {} leaves none of the {} examples to train on", count, all.count());
  data.validation = {};
  if (count == 0) return;
  const bool is_spread = is_ordered_by_label(data);
  if (is_spread) {
    options.note(fmt::format("the examples are {}, so evenly spaced ones validate, not the last",
                             is_regression(data.loss) ? "sorted by their labels" : "grouped by class"));
  }
  std::vector<int32_t> kept, held;
  for (int32_t example = 0; example < all.count(); ++example) {
    const bool is_held =
        is_spread ? (example + 1) * count / all.count() > std::ssize(held) : example >= all.count() - count;
    (is_held ? held : kept).push_back(example);
  }
  data.train = all.subset(kept);
  data.validation = all.subset(held);
}

bool is_table(const std::string& path) {
  return std::ranges::any_of(std::array{".csv", ".tsv", ".csv.gz", ".tsv.gz"},
                             [&](const char* extension) { return io::has_extension(path, extension); });
}

}  // namespace

Dataset assemble(StoredData stored, const DataOptions& options) {
  constexpr int64_t kValidationShare = 6;  // MNIST's customary 50,000 and 10,000.
  StoredPart& training = stored.parts[kTrainingPart];
  if (training.empty()) {
    if (stored.parts[kTestPart].empty()) fail("the data has no training part");
    options.note("the data has no training part, so its test part takes that place");
    std::swap(training, stored.parts[kTestPart]);
  }
  for (StoredPart& part : stored.parts) {
    if (!part.empty()) check_part(part, options);
  }

  Dataset data{.loss = options.loss, .column_names = stored.column_names};
  for (const StoredInput& input : training.inputs)
    data.inputs.push_back(type_of_input(input, training.inputs.size() == 1, options));
  const LabelReader reader(training.labels, training.labels_source, options.loss, options.classes);
  data.width = reader.width();
  data.class_names = reader.class_names();
  data.unlabelled_class = reader.unlabelled_class();
  if (data.class_names.empty() && data.loss == Loss::BinaryCrossEntropy)
    data.class_names = stored.label_names;
  Examples* const parts[] = {&data.train, &data.validation, &data.test};
  for (int i = 0; i < kDataParts; ++i) {
    const StoredPart& part = stored.parts[i];
    if (!part.empty()) *parts[i] = {inputs_of(part, training), reader.read(part.labels, part.labels_source)};
  }
  if (options.validation || data.validation.count() == 0)
    hold_out(data, options.validation.value_or(data.train.count() / kValidationShare), options);
  return data;
}

StoredData read_stored_data(const std::string& path, const DataOptions& options) {
  std::error_code absent;
  const bool is_folder = std::filesystem::is_directory(path, absent);
  const std::vector<std::string> idx_files = is_folder ? idx_files_in(path) : std::vector<std::string>();
  if (is_folder && !options.targets.empty())
    fail("--target names a column or an array, but {} is a folder\nleave it out", quote(path));
  if (!options.picture_size.empty() && (!is_folder || !idx_files.empty()))
    fail("--size is for a folder of pictures: arrays are never resized\nleave it out");
  if (!options.ignored.empty() && !is_table(path)) fail("--ignore names columns of a table\nleave it out");

  StoredData stored = !idx_files.empty() ? read_idx_files(idx_files)
                      : is_folder        ? read_class_folders(path, options)
                      : is_table(path)   ? read_table(path, options)
                                         : read_archive(path, options);
  if (std::ranges::all_of(stored.parts, &StoredPart::empty)) {
    fail("{} holds no training data\n{}", quote(path),
         is_folder
             ? "put the pictures of each class in a subfolder, or name IDX files train-images-idx3-ubyte "
               "and train-labels-idx1-ubyte"
             : "name its arrays x_train and y_train, as in np.savez(path, x_train=x, y_train=y)");
  }
  return stored;
}

}  // namespace thaw::train
