#include "ir/training.h"

#include <cmath>

#include "base/error.h"
#include "ir/build.h"

namespace thaw::ir {

// Chris Wellons's "lowbias32" constants.
Value mix_bits(Value x) {
  const auto fold = [](Value bits, int shift) {
    return binary(BinaryFn::Xor, bits, binary(BinaryFn::ShiftRight, bits, scalar(DType::U32, shift)));
  };
  return fold(fold(fold(x, 16) * 0x7feb352d, 15) * 0x846ca68b, 16);
}

Value dropout(Value x, Value key, Value first, double rate) {
  if (!(rate >= 0 && rate < 1)) fail("the rate of dropout must be at least 0 and below 1, not {}", rate);
  const Values operands{x, key, first, scalar(DType::F64, rate)};
  return composite(CompositeFn::Dropout, operands, [&](const Values& in) -> Values {
    const Value positions = cast(reshape(iota(size_of(in[0])), shape_of(in[0])), DType::U32) + in[2];
    const Value draws = mix_bits(binary(BinaryFn::Xor, positions, in[1]));
    return {where(draws < std::floor(std::ldexp(rate, 32)), 0, in[0] * (1 / (1 - rate)))};
  })[0];
}

AdamState adam(const AdamState& state, Value gradient, Value step_size, const AdamConstants& constants) {
  const Value settings =
      constant(Tensor::vector<double>({constants.beta1, constants.beta2, constants.epsilon}));
  const Values operands{state.weights, state.mean, state.mean_square, gradient, step_size, settings};
  const Values next = composite(CompositeFn::Adam, operands, [&](const Values& in) -> Values {
    const Value mean = in[1] + (in[3] - in[1]) * (1 - constants.beta1);
    const Value mean_square = in[2] + (in[3] * in[3] - in[2]) * (1 - constants.beta2);
    return {in[0] - mean * in[4] / (sqrt(mean_square) + constants.epsilon), mean, mean_square};
  });
  return {next[0], next[1], next[2]};
}

}  // namespace thaw::ir
