#include "backends/cpu/map_kernels.h"

#include "backends/cpu/simd/maps.h"
#include "base/convert.h"

namespace thaw::cpu {
namespace {

using ir::BinaryFn;
using ir::CompareFn;

template <class Fn>
MapKernel best_kernel(Fn fn, DType dtype) {
  if (const MapKernel own = dtype == DType::F32 ? float_kernel(fn) : nullptr) return own;
  if (const MapKernel library = library_kernel(fn, dtype)) return library;
  return loop_kernel(fn, dtype);
}

MapKernel constant_power(ir::Value exponent) {
  const Tensor* constant = exponent.constant();
  if (!constant || constant->size() != 1) return nullptr;
  const double number = to_doubles(*constant)[0];
  return number == 2 || number == 3 ? power_kernel(static_cast<int>(number)) : nullptr;
}

}  // namespace

MapKernel binary_kernel(BinaryFn fn, DType dtype) { return best_kernel(fn, dtype); }

MapKernel map_kernel(const ir::Node& node, DType operands) {
  if (const auto* unary = node.op.get_if<ir::Unary>()) return best_kernel(unary->fn, operands);
  if (const auto* compare = node.op.get_if<ir::Compare>()) return loop_kernel(compare->fn, operands);
  if (node.kind() == ir::Kind::Select) return select_kernel(size_of(operands));
  const BinaryFn fn = node.op.get<ir::Binary>().fn;
  const MapKernel power =
      fn == BinaryFn::Pow && operands == DType::F32 ? constant_power(node.inputs[1]) : nullptr;
  return power ? power : best_kernel(fn, operands);
}

bool can_fail(const ir::Node& node) {
  const auto* binary = node.op.get_if<ir::Binary>();
  return binary && can_fail_on_integers(binary->fn) && is_integer(node.types[0].dtype);
}

bool depends_on_width(const ir::Node& node) {
  const auto* binary = node.op.get_if<ir::Binary>();
  const auto* unary = node.op.get_if<ir::Unary>();
  return (binary && is_one_of(binary->fn, BinaryFn::ShiftLeft, BinaryFn::ShiftRight)) ||
         (unary && unary->fn == ir::UnaryFn::Popcount);
}

ir::Value gate_of(const ir::Node& node) {
  const auto is_zero = [](ir::Value x) {
    return x.constant() && x.constant()->size() == 1 && x.constant()->item<float>() == 0;
  };
  if (node.kind() != ir::Kind::Select || node.types[0].dtype != DType::F32) return {};
  const ir::Node& test = *node.inputs[0].node;
  const auto* compare = test.op.get_if<ir::Compare>();
  const bool gates = compare && compare->fn == CompareFn::Greater && test.inputs[0].type() == node.types[0] &&
                     is_zero(test.inputs[1]) && is_zero(node.inputs[2]);
  return gates ? test.inputs[0] : ir::Value{};
}

}  // namespace thaw::cpu
