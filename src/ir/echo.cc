#include "ir/echo.h"

#include "base/error.h"
#include "ir/build.h"

namespace thaw::ir {
namespace {

// No TensorFlow op, and so no other Host op, has a space in its name.
constexpr const char* kName = "link echo";

}  // namespace

Value echo(Value x, int64_t size) {
  const auto infer = [size](std::span<const Type> in) {
    if (in[0].dtype != DType::I32 || in[0].is_list() ||
        (in[0].is_static() && element_count(in[0].shape) != size))
      fail("the input must be {} int32 numbers", size);
    return std::vector{in[0]};
  };
  const auto copy = [](std::span<const Tensor> in) { return std::vector{in[0]}; };
  // Folded away, it would test nothing.
  return ir::apply(Host{kName, infer, copy, Host::Effect::Reads}, {x});
}

bool is_echo(const Node& node) { return node.kind() == Kind::Host && node.op.get<Host>().name == kName; }

}  // namespace thaw::ir
