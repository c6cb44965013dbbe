#pragma once

// Training data as its files hold it, and the step from that to a Dataset.

#include <array>
#include <functional>
#include <optional>

#include "io/values.h"
#include "thaw/model.h"
#include "train/dataset/dataset.h"

namespace thaw::train {

struct DataOptions {
  Loss loss = Loss::CrossEntropy;

  // How many of the last training examples validate instead. By default a sixth, unless the data has a
  // validation part of its own. From data that is ordered by its labels, they are taken at even intervals.
  std::optional<int64_t> validation;
  int64_t classes = 0;  // By default the training labels tell.

  std::vector<TensorSpec> inputs;    // Those of the model that the data may feed.
  std::vector<std::string> targets;  // The columns, or the array, with the labels.
  std::vector<std::string> ignored;  // Columns.
  std::vector<std::string> columns;  // Those that the model records for its only input.
  io::TableFormat table;
  Shape picture_size;  // Height and width, where the model leaves them open.
  std::string pixels;  // The range for the model, if it is known this early.
  int sample_rate = 0;
  int threads = 0;

  // Receives the choices that are made on the way.
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

enum DataPart : uint8_t { kTrainingPart, kValidationPart, kTestPart, kDataParts };

struct StoredInput {
  std::string source;  // For messages: a quoted name.
  std::string input;   // As in InputType.
  Column values;
};

struct StoredPart {
  bool empty() const { return inputs.empty() && !labels.defined(); }

  std::vector<StoredInput> inputs;
  std::string labels_source;
  Tensor labels;  // Numbers, or the names of classes.
};

struct StoredData {
  std::array<StoredPart, kDataParts> parts;
  std::vector<std::string> label_names;   // Of the labels' columns, if they have any.
  std::vector<std::string> column_names;  // As in Dataset.
};

// Checks it, numbers its classes and sets the validation part aside. Throws for anything in it that training
// would trip over.
Dataset assemble(StoredData stored, const DataOptions& options);

// A .npz, a table, a folder of IDX files, or a folder with a subfolder for each class.
StoredData read_stored_data(const std::string& path, const DataOptions& options);

inline Dataset read_dataset(const std::string& path, const DataOptions& options = {}) {
  return assemble(read_stored_data(path, options), options);
}

// Each of those formats.
StoredData read_archive(const std::string& path, const DataOptions& options);
StoredData read_idx_files(const std::vector<std::string>& paths);
StoredData read_table(const std::string& path, const DataOptions& options);
StoredData read_class_folders(const std::string& path, const DataOptions& options);

std::vector<std::string> idx_files_in(const std::string& folder);

// The part that a word such as "train", "val" or "t10k" names, in any case of letters.
std::optional<DataPart> part_named(std::string word);

}  // namespace thaw::train
