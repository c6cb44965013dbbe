#pragma once

// Kernels that run one after another on a block of rows that stays in the level-1 cache, so that memory is
// read and written once, with no code generated. A value has `width` elements in each row.

#include <span>
#include <vector>

#include "backends/cpu/simd/rows.h"
#include "base/memory.h"
#include "ir/graph.h"

namespace thaw::cpu {

class Tape {
 public:
  using Slot = int;

  explicit Tape(int64_t most_rows) : most_rows_(most_rows) {}

  Slot input(size_t position);
  Slot constant(const Tensor& scalar, int64_t width);
  Slot parameters(std::span<const std::byte> bytes);  // For a kernel that takes them for an operand.

  // Any pointwise node on numbers. The last operation gives the tape's result.
  Slot map(const ir::Node& node, std::span<const Slot> operands, int64_t width);
  Slot call(MapKernel kernel, std::span<const Slot> operands, DType result, int64_t width);

  // From rows of float32 to one for each row, and back.
  Slot fold(ir::ReduceFn fn, Slot x, int64_t width);
  Slot spread(Slot x, int64_t width);

  // After the last operation.
  void place_in_scratch();

  size_t scratch_bytes() const { return scratch_bytes_; }
  double cycles_per_row() const { return cycles_per_row_; }

  // `out` may be one of the inputs, if it has the same dtype and width. Throws only if can_fail() for a node.
  void run(const std::byte* const* inputs, std::byte* out, int64_t rows, std::byte* scratch) const;

 private:
  struct Place {
    enum class Space : uint8_t { Input, Constant, Scratch };
    Space space;
    size_t position = 0;  // An index into the inputs, or else a byte offset.
    size_t element_size = 0;
    int64_t width = 0;
  };

  struct Operation {
    enum class Kind : uint8_t { Kernel, Convert, Interpret, Fold, Spread };
    Kind kind;
    int64_t width;
    std::array<Slot, 3> operands;  // The first is repeated for those that it lacks.
    MapKernel kernel = nullptr;
    MatrixKernel fold = nullptr;
    const ir::Node* node = nullptr;
    DType from = {}, to = {};
    Slot result = 0;
  };

  struct alignas(kCacheLine) Line {
    std::byte bytes[kCacheLine];
  };

  Slot add(Place place);
  Slot add(Operation operation, DType result, double cycles_per_element);
  Slot cast(Slot x, DType from, DType to, int64_t width);
  void run_other(const Operation& operation, const void* a, const void* b, void* out, int64_t rows) const;

  int64_t most_rows_;
  std::vector<Place> places_;
  std::vector<Operation> operations_;
  std::vector<Line> constants_;  // Each repeated to fill a block.
  RowKernels row_kernels_ = row_kernels();
  size_t scratch_bytes_ = 0;
  double cycles_per_row_ = 0;
};

}  // namespace thaw::cpu
