#pragma once

// TensorFlow's ops, one at a time, for the formats that embed them or define their own by them.

#include <memory>
#include <string>

#include "frontends/tensorflow/files/graph_def.h"
#include "ir/graph.h"

namespace thaw::tf {

// An attribute's value, so that a call reads as in Python: {{"axis", integer(1)}, {"T", type(DType::F32)}}.
namespace attribute {
Attribute integer(int64_t value);
Attribute integers(std::vector<int64_t> values);
Attribute real(double value);
Attribute flag(bool value);
Attribute text(std::string value);
Attribute type(DType value);
}  // namespace attribute

// Holds what the ops of one model keep between runs, such as random streams. Not thread-safe.
class SingleOps {
 public:
  SingleOps();
  ~SingleOps();

  // Inside ir::trace. The node's own `inputs` are not looked at. Throws for an op that Thaw lacks, and for
  // one that takes or gives anything but tensors and lists.
  ir::Values lower(const NodeDef& node, const ir::Values& inputs);

  // For an op with one result and no state.
  ir::Value apply(std::string op, const ir::Values& inputs, Attributes attributes = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace thaw::tf
