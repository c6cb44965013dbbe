// A table with a row for each example, and columns that hold the labels.

#include <set>

#include "base/error.h"
#include "base/text.h"
#include "io/cells.h"
#include "io/file.h"
#include "train/dataset/decoding.h"
#include "train/dataset/stored.h"

namespace thaw::train {
namespace {

using Need = data::Field::Need;

std::vector<data::Field> fields_for_inputs(const DataOptions& options) {
  if (options.inputs.empty()) return {{"examples", DType::F32, Shape{kUnknown, kUnknown}}};
  std::vector<data::Field> fields;
  for (const TensorSpec& input : options.inputs) {
    if (std::ranges::count(options.targets, input.name) > 0) continue;
    const bool may_be_a_setting = options.inputs.size() > 1 && input.shape.value_or(Shape()).empty();
    fields.push_back({input.name, input.dtype.value_or(DType::F32), input.shape,
                      input.optional || may_be_a_setting ? Need::Optional : Need::Required});
  }
  return fields;
}

// The first row tells, so that a slip further down is reported with its line.
bool has_named_classes(const std::string& path, const std::vector<data::Field>& fields,
                       data::ReadOptions reading) {
  reading.note = [](const std::string&) {};
  const std::unique_ptr<data::Chunk> first = data::open_reader({path}, fields, reading)->read(1);
  if (!first) return false;
  const std::string cell(io::trimmed(first->decode().kept[0][0].item<std::string>()));
  return !cell.empty() && !io::parse_cell(cell, '.') && !io::parse_cell(cell, ',');
}

// Each must find its column again, after being kept as a line of text.
bool are_fit_to_record(const std::vector<std::string>& headings) {
  const auto is_plain = [](const std::string& heading) {
    return !heading.empty() && printable(heading) == heading;
  };
  return std::ranges::all_of(headings, is_plain) &&
         std::set(headings.begin(), headings.end()).size() == headings.size();
}

Tensor side_by_side(std::span<ColumnWriter> columns) {
  const int64_t width = std::ssize(columns), count = columns[0].shape()[0];
  Tensor table(DType::F64, {count, width});
  for (int64_t i = 0; i < width; ++i) {
    const Tensor column = std::move(columns[i]).finish().whole();
    for (int64_t row = 0; row < count; ++row)
      table.data<double>()[row * width + i] = column.data<double>()[row];
  }
  return table;
}

}  // namespace

StoredData read_table(const std::string& path, const DataOptions& options) {
  const std::vector<std::string>& targets = options.targets;
  if (targets.empty())
    fail("it is not known which column of {} holds the labels\nname it with --target", quote(path));
  std::vector<data::Field> fields = fields_for_inputs(options);
  const size_t input_count = fields.size();
  data::ReadOptions reading{.keep = targets, .table = options.table, .note = options.note};
  reading.keep.insert(reading.keep.end(), options.ignored.begin(), options.ignored.end());
  if (input_count == 1) fields[0].columns = options.columns;
  StoredData stored;
  reading.note_columns = [&](const std::vector<std::string>& headings) {
    if (are_fit_to_record(headings)) stored.column_names = headings;
  };
  const bool are_names =
      targets.size() == 1 && !is_regression(options.loss) && has_named_classes(path, fields, reading);
  // Being kept, they are there. Being optional, they leave the other columns to a model's only input.
  for (size_t i = 0; i < targets.size() && !are_names; ++i)
    fields.push_back({targets[i], DType::F64, Shape{kUnknown}, Need::Optional});

  Decoded decoded =
      decode_all(*data::open_reader({path}, fields, reading), options.threads,
                 {"\nto train, fill in what is missing, or leave the column out with --ignore"});
  if (decoded.fields.empty()) fail("{} has no rows of data", quote(path));
  StoredPart& part = stored.parts[kTrainingPart];
  for (size_t i = 0; i < input_count; ++i) {
    if (decoded.fields[i].shape().empty()) continue;
    const bool is_named = !options.inputs.empty();
    part.inputs.push_back(
        {is_named ? fmt::format("{} of {}", quote(fields[i].name), quote(path)) : quote(path),
         is_named ? fields[i].name : "", std::move(decoded.fields[i]).finish()});
  }
  part.labels_source = fmt::format("{} of {}", quote(join(targets, ",")), quote(path));
  if (are_names) {
    for (std::string& name : decoded.kept[0]) name = std::string(io::trimmed(name));
    part.labels = Tensor::vector(decoded.kept[0]);
  } else {
    part.labels = side_by_side(std::span(decoded.fields).subspan(input_count));
    stored.label_names = targets;
  }
  return stored;
}

}  // namespace thaw::train
