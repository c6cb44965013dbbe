// An array for each column. An archive's entries follow one another, and each starts with its shape, so the
// columns wait in scratch files until the last row has come.

#include <cmath>
#include <deque>

#include "base/convert.h"
#include "base/error.h"
#include "io/input_stream.h"
#include "io/npy.h"
#include "io/output_stream.h"
#include "io/values.h"
#include "io/zip.h"
#include "tools/predict/writer.h"

namespace thaw::predict {
namespace {

// A string waits as its length and then its bytes.
using Length = int64_t;

template <class T>
std::span<char> bytes_in(T& number) {
  return {reinterpret_cast<char*>(&number), sizeof number};
}

void append_cell(std::string& bytes, const Tensor& cell) {
  if (cell.dtype() != DType::String) {
    bytes.append(reinterpret_cast<const char*>(cell.bytes()), cell.byte_size());
    return;
  }
  for (const std::string& text : cell.values<std::string>()) {
    Length length = std::ssize(text);
    bytes.append(bytes_in(length).data(), sizeof length).append(text);
  }
}

// For a row that has no value.
Tensor blank_cell(const Heading& heading) {
  if (!is_float(heading.dtype)) return Tensor::zeros(heading.dtype, heading.shape);
  return convert(Tensor::of(heading.shape, std::vector<float>(element_count(heading.shape), NAN)),
                 heading.dtype);
}

// In a row with no error beside it, a zero would pass for a value.
void expect_room_for_blank(const Heading& heading) {
  if (is_float(heading.dtype) || heading.dtype == DType::String) return;
  fail("a row has no {}, which an array of {} cannot show\nwrite a .csv or .jsonl file", quote(heading.name),
       name_of(heading.dtype));
}

void for_each_string(const std::string& scratch, FunctionRef<void(std::string&)> visit) {
  io::InputStream stream(scratch);
  std::string text;
  for (Length length = 0; stream.read(bytes_in(length)) > 0;) {
    text.resize(length);
    stream.read_exactly(text);
    visit(text);
  }
}

class NpzWriter : public Writer {
 public:
  NpzWriter(const std::string& path, std::vector<Heading> headings)
      : path_(path), headings_(std::move(headings)) {
    for (Heading& heading : headings_) {
      if (heading.dtype == DType::List)
        unsupported("a tensor list cannot be written\nfetch the tensor that stacks it");
      if (heading.dtype == DType::BF16) heading.dtype = DType::F32;
      blanks_.push_back(blank_cell(heading));
      scratch_.emplace_back(path);
    }
  }

  Encoded encode(const Block& block) const override {
    const Cells cells(block, headings_);
    Encoded encoded(headings_.size());
    for (size_t column = 0; column < headings_.size(); ++column) {
      for (int64_t row = 0; row < block.rows; ++row) {
        const Tensor& cell = cells.at(row, column);
        if (!cell.defined() && !block.bad_rows.contains(row)) expect_room_for_blank(headings_[column]);
        append_cell(encoded[column], cell.defined() ? conformed(cell, headings_[column]) : blanks_[column]);
      }
    }
    return encoded;
  }

  void append(const Encoded& encoded) override {
    for (size_t column = 0; column < headings_.size(); ++column) scratch_[column].write(encoded[column]);
  }

  void commit(int64_t rows) override {
    io::ZipWriter archive(path_);
    for (const Heading& heading : headings_) {
      Shape shape = heading.shape;
      shape.insert(shape.begin(), rows);
      (heading.dtype == DType::String ? add_strings : add_numbers)(
          archive, {heading.name, heading.dtype, shape}, scratch_.front().close());
      scratch_.pop_front();
    }
    archive.commit();
  }

 private:
  static Tensor conformed(const Tensor& cell, const Heading& heading) {
    if (cell.shape() != heading.shape) fail_as_uneven(heading, cell);
    try {
      return io::convert_losslessly(cell, heading.dtype);
    } catch (const Error&) {
      fail_as_uneven(heading, cell);
    }
  }

  static void begin(io::ZipWriter& archive, const Heading& array, size_t item_size) {
    const std::string header = io::npy_header(array.dtype, array.shape, item_size);
    archive.begin(array.name + ".npy", header.size() + element_count(array.shape) * item_size);
    archive.write(header);
  }

  static void add_numbers(io::ZipWriter& archive, const Heading& array, const std::string& scratch) {
    begin(archive, array, size_of(array.dtype));
    io::InputStream stream(scratch);
    std::string piece(1 << 20, '\0');
    while (const size_t size = stream.read(piece)) archive.write({piece.data(), size});
  }

  static void add_strings(io::ZipWriter& archive, const Heading& array, const std::string& scratch) {
    size_t width = 1;
    bool has_trailing_zeros = false;
    for_each_string(scratch, [&](const std::string& text) {
      width = std::max(width, text.size());
      has_trailing_zeros |= text.ends_with('\0');
    });
    begin(archive, array, width);
    for_each_string(scratch,
                    [&](std::string& text) { archive.write(text.append(width - text.size(), '\0')); });
    if (!has_trailing_zeros) return;
    begin(archive, {array.name + std::string(io::kLengthsSuffix), DType::I64, array.shape}, sizeof(Length));
    for_each_string(scratch, [&](const std::string& text) {
      Length length = std::ssize(text);
      archive.write({bytes_in(length).data(), sizeof length});
    });
  }

  std::string path_;
  std::vector<Heading> headings_;
  std::vector<Tensor> blanks_;
  std::deque<io::OutputStream> scratch_;
};

}  // namespace

std::unique_ptr<Writer> make_npz_writer(const std::string& path, std::vector<Heading> headings) {
  return std::make_unique<NpzWriter>(path, std::move(headings));
}

}  // namespace thaw::predict
