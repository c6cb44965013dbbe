#include "passes/regrouping.h"

#include "base/convert.h"

namespace thaw::passes {
namespace {

// Tests against zero are left out: leaky activations have them, and scaling keeps signs.
bool is_stepwise(const ir::Node& node) {
  using ir::BinaryFn, ir::UnaryFn;
  if (const auto* unary = node.op.get_if<ir::Unary>())
    return unary->fn == UnaryFn::Floor || unary->fn == UnaryFn::Ceil || unary->fn == UnaryFn::Round;
  if (const auto* binary = node.op.get_if<ir::Binary>())
    return binary->fn == BinaryFn::FloorDiv || binary->fn == BinaryFn::Mod ||
           binary->fn == BinaryFn::FloorMod;
  if (node.kind() == ir::Kind::Cast) return is_integer(node.types[0].dtype);
  return node.kind() == ir::Kind::Compare && std::ranges::none_of(node.inputs, [](Value x) {
           const Tensor* known = x.constant();
           return known && known->size() == 1 && to_doubles(*known)[0] == 0;
         });
}

}  // namespace

bool feeds_steps(Value value, Readers readers) {
  constexpr size_t kMostNodes = 32;
  Values reached = {value};
  for (size_t i = 0; i < std::min(reached.size(), kMostNodes); ++i) {
    for (const ir::Node* reader : readers(reached[i])) {
      if (is_stepwise(*reader)) return true;
      const ir::Kind kind = reader->kind();
      if (is_pointwise(kind) || kind == ir::Kind::Reshape || kind == ir::Kind::Transpose ||
          kind == ir::Kind::Slice || kind == ir::Kind::Concat) {
        reached.push_back(reader->result());
      }
    }
  }
  return false;
}

}  // namespace thaw::passes
