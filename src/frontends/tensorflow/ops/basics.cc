// Constants, placeholders, the ops that pass their inputs on, and checks.

#include <cstdio>
#include <limits>

#include "base/convert.h"
#include "frontends/tensorflow/import/context.h"
#include "ir/stop_gradient.h"

namespace thaw::tf {
namespace {

Values constant(const OpNode& node) {
  Scope& scope = node.scope();
  const Tensor& value = node.tensor("value");
  if (!scope.context.library.was_variable(scope.node)) return {scope.context.stored(value)};

  scope.outputs = {Item::reference(scope.context.library.resource("frozen " + node.name(), [&] {
    auto variable =
        std::make_shared<ModelVariable>(node.name(), node.list("value").tensors[0].type(), value.shape());
    variable->initialize(value);
    return variable;
  }))};
  return {};
}

// A placeholder that is fed is never lowered.
Values placeholder(const OpNode& node) {
  Scope& scope = node.scope();
  scope.obstacle = scope.context.obstacles.add({Cause::Kind::MissingFeed, &scope.node});
  return {};
}

// TensorFlow's Identity shares its input's memory, so one of a reference variable sees later assignments.
Values identity(const OpNode& node) {
  node.scope().outputs = node.scope().inputs;
  return {};
}

Values stop_gradient(const OpNode& node) {
  Scope& scope = node.scope();
  if (!scope.context.is_for_training) return identity(node);
  const Item x = scope.context.dereference(scope.input(0));
  const bool is_differentiable = x.is_tensor() && !x.value.type().is_list() && is_float(x.value.dtype());
  return is_differentiable ? Values{ir::stop_gradient(x.value)} : identity(node);
}

Values snapshot(const OpNode& node) {
  Scope& scope = node.scope();
  scope.outputs = {scope.context.dereference(scope.input(0))};
  return {};
}

Values ensure_shape(const OpNode& node) {
  const PartialShape wanted = node.shape("shape");
  if (!wanted || node.scope().input(0).form == Item::Form::Handle) return identity(node);
  const Value x = node[0];
  if (x.type().is_list()) return identity(node);
  const std::string message = fmt::format("the tensor must have shape {}", to_string(*wanted));
  if (x.rank() != wanted->size()) fail("{}", message);

  Values sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = (*wanted)[axis];
    if (size != kUnknown && x.dim(axis) != kUnknown && size != x.dim(axis)) fail("{}", message);
    sizes.push_back(size == kUnknown ? ir::size_of(x, axis) : ir::index(size));
  }
  if (x.type().is_static()) return {x};
  const Value shape = ir::make_shape(sizes);
  ir::check(ir::equal(ir::shape_of(x), shape), message, {ir::shape_of(x)});
  return {ir::reshape(x, shape)};  // Tells later ops the sizes.
}

Values nothing(const OpNode& /*node*/) { return {}; }

Values assertion(const OpNode& node) {
  if (node[0].rank() != 0) fail("the condition must be a scalar");
  ir::check(node[0], "assertion failed", node.inputs(1));
  return {};
}

Values check_numerics(const OpNode& node) {
  const Value x = node[0];
  const std::string message = node.text("message");
  ir::check(ir::equal(x, x), message + ": the tensor has NaN values");
  ir::check(ir::not_equal(ir::abs(x), std::numeric_limits<double>::infinity()),
            message + ": the tensor has Inf values");
  return {x};
}

// Prints what `format` makes of the values to standard error, since standard output is for results.
void print(const Values& values, std::function<std::string(std::span<const Tensor>)> format) {
  const auto run = [format = std::move(format)](std::span<const Tensor> tensors) {
    std::string text;
    for (const char letter : format(tensors)) {
      const auto code = static_cast<unsigned char>(letter);
      const bool drives_terminal = (code < ' ' && letter != '\n' && letter != '\t') || code == 0x7F;
      text += drives_terminal ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
    }
    std::fwrite(text.data(), 1, text.size(), stderr);
    return std::vector<Tensor>();
  };
  const auto infer = [](std::span<const ir::Type>) { return std::vector<ir::Type>(); };
  ir::emit(ir::Host{ir::HostFn::Print, infer, run, ir::Host::Effect::Writes}, values);
}

std::string summarize(const Tensor& tensor, int64_t limit) {
  const int64_t count = limit < 0 ? tensor.size() : std::min(limit, tensor.size());
  const Tensor numbers = is_plain(tensor.dtype()) ? convert(tensor, DType::F64) : Tensor();
  std::string text;
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) text += ' ';
    text +=
        numbers.defined() ? fmt::format("{:.9g}", numbers.data<double>()[i]) : tensor.data<std::string>()[i];
  }
  return fmt::format("[{}{}]", text, count < tensor.size() ? "..." : "");
}

Values print_data(const OpNode& node) {
  const auto calls = std::make_shared<std::atomic<int64_t>>();
  print(node.inputs(1), [message = node.text("message", ""), first_n = node.integer("first_n", -1),
                         limit = node.integer("summarize", 3), calls](std::span<const Tensor> data) {
    if (first_n >= 0 && calls->fetch_add(1) >= first_n) return std::string();
    std::string text = message;
    for (const Tensor& tensor : data) text += summarize(tensor, limit);
    return text + "\n";
  });
  return snapshot(node);
}

Values print_text(const OpNode& node) {
  print({node[0]}, [end = node.text("end", "\n")](std::span<const Tensor> text) {
    return text[0].item<std::string>() + end;
  });
  return {};
}

// Calls that write variables never overlap, so a lock has nothing left to do.
Values mutex(const OpNode& node) {
  node.define_resource([] { return std::make_shared<Resource>(); });
  return {};
}

constexpr OpEntry kOps[] = {
    {"Const HostConst", constant},
    {"Placeholder PlaceholderV2", placeholder},
    {"Identity IdentityN RefIdentity PreventGradient GuaranteeConst DebugGradientIdentity "
     "DebugGradientRefIdentity DebugIdentity DebugIdentityV2 DebugIdentityV3 XlaSharding MutexLock",
     identity},
    {"StopGradient", stop_gradient},
    {"Snapshot DeepCopy Copy CopyHost PlaceholderWithDefault", snapshot},
    {"EnsureShape", ensure_shape},
    {"NoOp ControlTrigger ConsumeMutexLock", nothing},
    {"Assert", assertion},
    {"CheckNumerics CheckNumericsV2", check_numerics},
    {"Print", print_data},
    {"PrintV2", print_text},
    {"MutexV2", mutex},
};

}  // namespace

OpTable basic_ops() { return kOps; }

}  // namespace thaw::tf
