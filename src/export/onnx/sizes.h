#pragma once

// Which unknown sizes are equal. The core spells out every size of a slice or a reshape; knowing that one is
// just the batch size lets the export leave out the arithmetic that computes it.

#include "ir/graph.h"

namespace thaw::onnx {

// A known integer, or a symbol that stands for one unknown integer.
struct Size {
  int64_t value = 0;
  int symbol = 0;

  bool is_known() const { return symbol == 0; }
  bool operator==(const Size&) const = default;
};
using Sizes = std::vector<Size>;

struct Extents {
  Sizes dims;
  Sizes elements;  // Of a short integer vector or an integer scalar, and otherwise empty.
};

class Symbols {
 public:
  // With a new symbol for all that the value's type and its node leave unknown.
  Extents fresh(ir::Value value);

  // `table` has the extents of the node's inputs, by their ids.
  Extents derive(ir::Value result, const std::vector<Extents>& table);

 private:
  Size make(bool is_dim);

  std::vector<bool> is_dim_ = {false};  // By symbol: whether it is some tensor's size, and so is never -1.
};

}  // namespace thaw::onnx
