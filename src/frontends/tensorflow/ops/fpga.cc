// The ops of tf-fpga's plug-in for TensorFlow. They are ordinary core ops here, so any device can run them.

#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

Values lower_fixed_convolution(const OpNode& node) {
  const Value x = with_rank(node[0], 4, "the input"), filter = with_rank(node[1], 4, "the filter");
  if (x.dtype() != DType::F32) fail("the input must be float32");
  check(equal(shape_of(x, 1, 3), 228), "the images must be 228x228, but are", {shape_of(x, 1, 3)});
  check(equal(shape_of(filter, 0, 2), 5), "the filter must be 5x5, but is", {shape_of(filter, 0, 2)});
  return {apply(Conv{Window{{1, 1}, {1, 1}, false, {0, 0}, {0, 0}}}, {x, filter})};
}

// Tests the link to a board. Elsewhere it is a copy.
Value echo(Value x, int64_t size) {
  const auto infer = [size](std::span<const Type> in) {
    if (in[0].dtype != DType::I32 || in[0].is_list() ||
        (in[0].is_static() && element_count(in[0].shape) != size))
      fail("the input must be {} int32 numbers", size);
    return std::vector{in[0]};
  };
  const auto copy = [](std::span<const Tensor> in) { return std::vector{in[0]}; };
  // Folded away, it would test nothing.
  return ir::apply(Host{HostFn::Echo, infer, copy, Host::Effect::Reads}, {x});
}

constexpr OpEntry kOps[] = {
    {"MyConv2D MyConv2D_1", lower_fixed_convolution},
    {"MyDummy", [](const OpNode& node) -> Values { return {echo(node[0], 4)}; }},
    {"MyDummyBig", [](const OpNode& node) -> Values { return {echo(node[0], 1024)}; }},
};

}  // namespace

OpTable fpga_ops() { return kOps; }

}  // namespace thaw::tf
