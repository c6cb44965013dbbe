#pragma once

// Reading a reshaped, transposed, sliced or broadcast value where its source lies, without a copy.

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/uses.h"

namespace thaw::cpu {

// Where the elements of a value lie, in row-major order. It has no axes of its own, so a reshape leaves it as
// it is: it is a list of nested loops, the outermost first.
class View {
 public:
  struct Loop {
    int64_t size, stride;
  };
  using Loops = std::vector<Loop>;

  // A batch of matrices.
  struct Matrices {
    int64_t offset_of(int64_t matrix) const;
    Matrices transposed() const { return {offset, batch, column_stride, row_stride}; }

    int64_t offset;
    Loops batch;
    int64_t row_stride, column_stride;
  };

  explicit View(int64_t count) : loops_{{count, 1}} {}

  // All these give nothing where an axis would cut a loop unevenly.
  std::optional<View> transposed(const Shape& shape, std::span<const int> permutation) const;
  std::optional<View> broadcast(const Shape& from, const Shape& to) const;
  std::optional<View> through(const ir::Node& node) const;  // A node for which only_rearranges().
  std::optional<Matrices> as_matrices(int64_t rows, int64_t columns) const;

 private:
  View(const std::vector<Loops>& axes, int64_t offset);
  std::optional<std::vector<Loops>> by_axis(const Shape& shape) const;
  std::optional<View> sliced(const ir::Node& slice) const;

  Loops loops_;
  int64_t offset_ = 0;
};

bool only_rearranges(const ir::Node& node);

// Of a product's operand as it stands, broadcast over the batch and transposed as the product says.
View::Matrices matrices_of(const ir::Node& product, int position);

// A product's operand or result, in the memory of a value some nodes away.
struct ViewedMatrices {
  ir::Value value;
  View::Matrices matrices;
  std::vector<const ir::Node*> nodes;  // That need not run.
};

// The same through the nodes that only it reads. The rows or the columns are contiguous.
ViewedMatrices view_operand(const Uses& uses, const ir::Node& product, int position);

// The rows are contiguous.
ViewedMatrices view_result(const Uses& uses, ir::Value result);

}  // namespace thaw::cpu
