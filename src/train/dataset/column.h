#pragma once

// Arrays with an example in each row, which may be larger than memory.

#include <cstdio>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "thaw/tensor.h"

namespace thaw::train {

// Read-only. Copies share their elements.
class Column {
 public:
  Column(const Tensor& rows) : Column(rows.dtype(), rows.shape(), rows.storage()) {}
  Column(DType dtype, Shape shape, std::shared_ptr<void> elements)
      : dtype_(dtype), shape_(std::move(shape)), elements_(std::move(elements)) {}

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t count() const { return shape_[0]; }
  Shape item() const { return {shape_.begin() + 1, shape_.end()}; }

  // Shares the elements. Throws if they would not fit in memory.
  Tensor whole() const { return {dtype_, shape_, elements_}; }

  // A tensor for so many rows, yet to be filled.
  Tensor allocate(int64_t rows) const;
  void copy_row(int64_t row, Tensor& target, int64_t target_row) const;

  // Some megabytes at a time, in order. A checkpoint's fingerprint depends on where the blocks end.
  void for_each_block(FunctionRef<void(int64_t first_row, const Tensor& rows)> visit) const;

 private:
  int64_t row_bytes() const;

  DType dtype_;
  Shape shape_;
  std::shared_ptr<void> elements_;
};

// Collects a column. Numbers that outgrow a small buffer go to a file without a name, which is then mapped,
// so the system keeps as much of it in memory as there is room for.
class ColumnWriter {
 public:
  // Whether the rows have the type of those so far.
  bool takes(const Tensor& rows) const;
  const Shape& shape() const { return shape_; }

  void append(const Tensor& rows);
  Column finish() &&;

 private:
  void spill();

  DType dtype_ = DType::F32;
  Shape shape_;
  std::vector<std::string> strings_;
  std::vector<std::byte> buffer_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace thaw::train
