#include "backends/cpu/tape.h"

#include "backends/cpu/map_kernels.h"
#include "backends/cpu/simd/maps.h"
#include "backends/cpu/step.h"
#include "base/convert.h"
#include "base/memory.h"
#include "reference/elementwise.h"

namespace thaw::cpu {
namespace {

constexpr double kCyclesToInterpret = 20;

std::array<Tape::Slot, 3> padded(std::span<const Tape::Slot> operands) {
  std::array<Tape::Slot, 3> all = {operands[0], operands[0], operands[0]};
  std::ranges::copy(operands, all.begin());
  return all;
}

}  // namespace

Tape::Slot Tape::add(Place place) {
  places_.push_back(place);
  return static_cast<Slot>(places_.size() - 1);
}

Tape::Slot Tape::add(Operation operation, DType result, double cycles_per_element) {
  const int64_t width = operation.kind == Operation::Kind::Fold ? 1 : operation.width;
  operation.result = add({Place::Space::Scratch, 0, size_of(result), width});
  operations_.push_back(operation);
  cycles_per_row_ += cycles_per_element * static_cast<double>(operation.width);
  return operation.result;
}

Tape::Slot Tape::input(size_t position) { return add({Place::Space::Input, position}); }

Tape::Slot Tape::constant(const Tensor& scalar, int64_t width) {
  const size_t offset = constants_.size() * kCacheLine, size = scalar.byte_size(),
               bytes = most_rows_ * width * size;
  constants_.resize(ceil_div(offset + bytes, kCacheLine));
  std::byte* const block = reinterpret_cast<std::byte*>(constants_.data()) + offset;
  std::copy_n(scalar.bytes(), size, block);
  for (size_t done = size; done < bytes; done *= 2)
    std::copy_n(block, std::min(done, bytes - done), block + done);
  return add({Place::Space::Constant, offset});
}

Tape::Slot Tape::parameters(std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, constants_.emplace_back().bytes);
  return add({Place::Space::Constant, (constants_.size() - 1) * kCacheLine});
}

Tape::Slot Tape::call(MapKernel kernel, std::span<const Slot> operands, DType result, int64_t width) {
  return add({Operation::Kind::Kernel, width, padded(operands), kernel}, result,
             operands.size() == 1 ? 1 : 0.2);
}

Tape::Slot Tape::cast(Slot x, DType from, DType to, int64_t width) {
  if (const MapKernel kernel = cast_kernel(from, to))
    return add({Operation::Kind::Kernel, width, {x, x, x}, kernel}, to, 0.2);
  // Half-precision numbers are converted by way of float32 in any case.
  if ((is_half(from) || is_half(to)) && from != DType::F32 && to != DType::F32)
    return cast(cast(x, from, DType::F32, width), DType::F32, to, width);
  return add(
      {.kind = Operation::Kind::Convert, .width = width, .operands = {x, x, x}, .from = from, .to = to}, to,
      2);
}

// An op without a kernel for its type works in a wider one, as it does in the interpreter.
Tape::Slot Tape::map(const ir::Node& node, std::span<const Slot> operands, int64_t width) {
  const DType dtype = node.inputs.back().dtype(), result = node.types[0].dtype;
  if (node.kind() == ir::Kind::Cast) return cast(operands[0], dtype, result, width);
  Operation operation{Operation::Kind::Kernel, width, padded(operands), map_kernel(node, dtype)};
  operation.node = &node;
  const double cycles = node.kind() == ir::Kind::Unary || can_fail(node) ? 1 : 0.2;
  if (operation.kernel) return add(operation, result, cycles);

  const DType working = reference::working_type(dtype);
  if (working != dtype) {
    std::vector<Slot> widened;
    for (const Slot operand : operands) {
      const bool is_repeated = !widened.empty() && operand == operands[0];
      widened.push_back(is_repeated ? widened[0] : cast(operand, dtype, working, width));
    }
    operation.operands = padded(widened);
    operation.kernel = depends_on_width(node) ? nullptr : map_kernel(node, working);
  }
  if (!operation.kernel) operation.kind = Operation::Kind::Interpret;
  const DType computed = node.kind() == ir::Kind::Compare ? result : working;
  const Slot slot = add(operation, computed, operation.kernel ? cycles : kCyclesToInterpret);
  return computed == result ? slot : cast(slot, computed, result, width);
}

Tape::Slot Tape::fold(ir::ReduceFn fn, Slot x, int64_t width) {
  const Slot folded = add(
      {Operation::Kind::Fold, width, {x, x, x}, nullptr, fold_kernels(fn, DType::F32).rows}, DType::F32, 0.2);
  if (fn != ir::ReduceFn::Mean) return folded;
  const Slot operands[] = {folded, constant(Tensor::scalar(static_cast<float>(width)), 1)};
  return call(float_kernel(ir::BinaryFn::Div), operands, DType::F32, 1);
}

Tape::Slot Tape::spread(Slot x, int64_t width) {
  return add({Operation::Kind::Spread, width, {x, x, x}}, DType::F32, 0.1);
}

// A result takes over the block of a dead value that is laid out alike.
void Tape::place_in_scratch() {
  std::vector<size_t> last_use(places_.size());
  for (size_t i = 0; i < operations_.size(); ++i) {
    for (const Slot operand : operations_[i].operands) last_use[operand] = i;
  }
  std::vector<Slot> holders;
  for (size_t i = 0; i + 1 < operations_.size(); ++i) {
    Place& place = places_[operations_[i].result];
    const auto dead = std::ranges::find_if(holders, [&](Slot holder) {
      return last_use[holder] <= i && places_[holder].element_size == place.element_size &&
             places_[holder].width == place.width;
    });
    if (dead != holders.end()) {
      place.position = places_[std::exchange(*dead, operations_[i].result)].position;
    } else {
      place.position = scratch_bytes_;
      scratch_bytes_ += round_up(most_rows_ * place.width * place.element_size, kCacheLine);
      holders.push_back(operations_[i].result);
    }
  }
}

void Tape::run(const std::byte* const* inputs, std::byte* out, int64_t rows, std::byte* scratch) const {
  const auto* const constants = reinterpret_cast<const std::byte*>(constants_.data());
  const auto address = [&](Slot slot) {
    const Place& place = places_[slot];
    if (place.space == Place::Space::Input) return inputs[place.position];
    return (place.space == Place::Space::Constant ? constants : scratch) + place.position;
  };
  for (const Operation& operation : operations_) {
    const auto& [a, b, c] = operation.operands;
    std::byte* const result =
        &operation == &operations_.back() ? out : scratch + places_[operation.result].position;
    try {
      if (operation.kernel) {
        operation.kernel(address(a), address(b), address(c), result, rows * operation.width);
      } else {
        run_other(operation, address(a), address(b), result, rows);
      }
    } catch (const Error& error) {
      fail_at(*operation.node, error);
    }
  }
}

void Tape::run_other(const Operation& operation, const void* a, const void* b, void* out,
                     int64_t rows) const {
  const int64_t width = operation.width, count = rows * width;
  if (operation.kind == Operation::Kind::Fold) return operation.fold(a, rows, width, width, out);
  if (operation.kind == Operation::Kind::Spread)
    return row_kernels_.spread(static_cast<const float*>(a), rows, width, static_cast<float*>(out));
  if (operation.kind == Operation::Kind::Convert)
    return convert_elements(operation.from, a, operation.to, out, count);
  const ir::Op& op = operation.node->op;
  const reference::BinaryRun run{operation.node->inputs[0].dtype(), count, a, 1, b, 1, out};
  if (const auto* unary = op.get_if<ir::Unary>())
    return reference::run_unary(unary->fn, run.dtype, count, a, out);
  if (const auto* binary = op.get_if<ir::Binary>()) return reference::run_binary(binary->fn, run);
  reference::run_comparison(op.get<ir::Compare>().fn, run);
}

}  // namespace thaw::cpu
