#pragma once

// The output file, in any of its formats.

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "thaw/tensor.h"

namespace thaw::predict {

struct Column {
  std::string name;
  std::vector<Tensor> cells;  // For each row. Undefined where it has no value.
};

// Consecutive rows.
struct Block {
  int64_t rows = 0;
  bool has_results = false;  // If every row is bad, the results' columns are not there.
  std::vector<Column> columns;
  std::set<int64_t> bad_rows;
};

// A column as the first block with results has it. With no value there, it holds text.
struct Heading {
  std::string name;
  DType dtype = DType::String;
  Shape shape;
};

std::vector<Heading> headings_of(const Block& block);

[[noreturn]] void fail_as_named_twice(std::string_view column);

class Writer {
 public:
  // What is to be appended to each of the writer's files.
  using Encoded = std::vector<std::string>;

  virtual ~Writer() = default;

  // Thread-safe, since this is the slow half.
  virtual Encoded encode(const Block& block) const = 0;
  virtual void append(const Encoded& encoded) = 0;

  // Until now, nothing has changed under the output's name.
  virtual void commit(int64_t rows) = 0;
};

std::unique_ptr<Writer> make_csv_writer(const std::string& path, std::vector<Heading> headings);
std::unique_ptr<Writer> make_json_lines_writer(const std::string& path, std::vector<Heading> headings);
std::unique_ptr<Writer> make_npz_writer(const std::string& path, std::vector<Heading> headings);

// For each heading, its cells in the block. They are undefined if the block lacks it.
class Cells {
 public:
  Cells(const Block& block, const std::vector<Heading>& headings);

  const Tensor& at(int64_t row, size_t column) const {
    return columns_[column] ? columns_[column]->cells[row] : none_;
  }

 private:
  std::vector<const Column*> columns_;
  Tensor none_;
};

// For formats in which every row has the same columns.
[[noreturn]] void fail_as_uneven(const Heading& heading, const Tensor& cell);

}  // namespace thaw::predict
