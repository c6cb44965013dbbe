// The nodes whose gradient in TensorFlow is not the derivative of their lowering: some ops at their corners,
// fake quantisation, and whatever the model gives a gradient of its own.

#include "frontends/tensorflow/import/gradients.h"

#include "frontends/tensorflow/files/training_record.h"
#include "frontends/tensorflow/import/walk.h"
#include "frontends/tensorflow/ops/quantization.h"
#include "frontends/tensorflow/ops/variables.h"
#include "ir/custom_gradient.h"
#include "reference/interpreter.h"

namespace thaw::tf {
namespace {

using namespace ir;

// The gradients of an op's first inputs.
using InputGradients = Values (*)(const Values& in, Value dy);

Values split_by(Value first_wins, Value dy) { return {where(first_wins, dy, 0), where(first_wins, 0, dy)}; }

Values clip_gradient(Value x, Value low, Value high, Value dy) {
  return {where((x < low) | (x > high), 0, dy), where(x < low, dy, 0), where(x > high, dy, 0)};
}

// The last two operands are the range that passed_range() gives.
Values fake_quantization_gradient(const Values& in, Value dy) {
  Values gradients = clip_gradient(in[0], in.end()[-2], in.back(), dy);
  gradients.resize(in.size() - 2);
  return gradients;
}

Value times_unless_zero(Value x, Value y) { return where(equal(y, 0), 0, x * y); }

// Of x * log(y).
Values log_product_gradient(Value x, Value y, Value logarithm, Value dy) {
  return {logarithm * dy, where(equal(x, 0), 0, x / y) * dy};
}

Values straight_through(const Values& /*in*/, Value dy) { return {dy}; }

constexpr std::string_view kRangedOps =
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel "
    "QuantizeAndDequantizeV4";

using In = const Values&;

constexpr std::pair<std::string_view, InputGradients> kRules[] = {
    {"Maximum", [](In in, Value dy) { return split_by(in[0] >= in[1], dy); }},
    {"Minimum", [](In in, Value dy) { return split_by(in[0] <= in[1], dy); }},
    {"ClipByValue", [](In in, Value dy) { return clip_gradient(in[0], in[1], in[2], dy); }},
    {"MulNoNan",
     [](In in, Value dy) { return Values{times_unless_zero(dy, in[1]), times_unless_zero(in[0], dy)}; }},
    {"Xlogy", [](In in, Value dy) { return log_product_gradient(in[0], in[1], log(in[1]), dy); }},
    {"Xlog1py",
     [](In in, Value dy) {
       return log_product_gradient(in[0], in[1] + 1, unary(UnaryFn::Log1p, in[1]), dy);
     }},
    {"NextAfter QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3", straight_through},
    {"QuantizeAndDequantizeV4",
     [](In in, Value dy) { return Values{fake_quantization_gradient(in, dy)[0]}; }},
    {kRangedOps, fake_quantization_gradient},
};

// Null for most ops.
InputGradients rule_of(const OpNode& node) {
  if (node.op() == "Cast" && node.flag("Truncate", false))
    return [](In in, Value dy) { return Values{cast(dy, in[0].dtype())}; };
  for (const auto& [ops, rule] : kRules) {
    if (has_op(node.scope().node, ops)) return rule;
  }
  return nullptr;
}

// What gradient_override_map or tf.custom_gradient has put in the place of the op's gradient, or nothing.
std::string override_of(const OpNode& node) {
  // TensorFlow gives calls a name of its own, which stands for the derivative of the function.
  const std::string type = node.text("_gradient_op_type", node.op());
  return type == node.op() || type.starts_with("PartitionedCall") ? "" : type;
}

bool is_float_tensor(const Item& item) {
  return item.is_tensor() && !item.value.type().is_list() && is_float(item.value.dtype());
}

bool is_product_of(Value y, Value x, FunctionRef<bool(Value)> is_factor) {
  const auto* op = y.node->op.get_if<Binary>();
  const Values& in = y.node->inputs;
  return op && op->fn == BinaryFn::Mul &&
         ((in[0] == x && is_factor(in[1])) || (in[1] == x && is_factor(in[0])));
}

// Whether it is tf.nn.silu, x * sigmoid(beta * x), whose own gradient is the derivative and only saves
// memory.
bool is_swish(const OpNode& node) {
  if (node.op() != "IdentityN" || node.input_count() < 2) return false;
  const Value x = node[1];
  return is_product_of(node[0], x, [&](Value gate) {
    const auto* op = gate.node->op.get_if<Unary>();
    if (!op || op->fn != UnaryFn::Sigmoid) return false;
    const Value scaled = gate.node->inputs[0];
    return scaled == x || is_product_of(scaled, x, [](Value beta) { return beta.rank() == 0; });
  });
}

class Attachment {
 public:
  explicit Attachment(const OpNode& node) : node_(node), scope_(node.scope()) {
    for (Item& output : scope_.outputs) {
      output = scope_.context.dereference(output);
      if (is_float_tensor(output)) results_.push_back(output.value);
    }
  }

  void attach() {
    if (results_.empty()) return;
    Values wrapped;
    try {
      wrapped = follow();
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::Stopped) throw;
      if (is_swish(node_)) return;
      wrapped = with_unknown_gradient(results_, float_inputs(), error.what());
    }
    auto next = wrapped.begin();
    for (Item& output : scope_.outputs) {
      if (is_float_tensor(output)) output.value = *next++;
    }
  }

 private:
  Values follow() const {
    if (find_attribute(scope_.node, kGradientFunction)) return follow_function();
    const std::string type = override_of(node_);
    if (type == "Identity" && node_.input_count() == 1 && node_[0].type() == results_[0].type())
      return follow_rule(straight_through);
    if (!type.empty()) unsupported("its gradient is {}, which the file does not hold in full", quote(type));
    if (const InputGradients rule = rule_of(node_)) return follow_rule(rule);
    unsupported("the model forbids it");
  }

  Values follow_rule(InputGradients rule) const {
    const Range range = has_op(scope_.node, kRangedOps) ? passed_range(node_) : Range();
    return with_gradient(results_, node_.inputs(), range.min ? Values{range.min, range.max} : Values(),
                         [rule](const Values& in, const Values& dy) { return rule(in, dy[0]); });
  }

  // A variable stands for its value.
  Value input(int64_t position) const {
    if (position < 0 || position >= node_.input_count()) fail("its gradient does not fit its inputs");
    return read_variable(node_, static_cast<int>(position));
  }

  Values float_inputs() const {
    Values inputs;
    for (const Item& item : scope_.inputs) {
      const auto storage = std::dynamic_pointer_cast<Storage>(item.resource);
      const Value value = storage ? storage->read(scope_.context) : item.value;
      if (value && is_float(value.dtype())) inputs.push_back(value);
    }
    return inputs;
  }

  Values follow_function() const {
    Values sources, saved;
    for (const int64_t target : node_.list(kGradientTargets).integers) sources.push_back(input(target));
    for (const int64_t position : node_.list(kGradientArguments).integers) {
      if (position >= 0) saved.push_back(input(position));
    }
    const GraphPtr function = trace_function(saved, sources);
    const auto rule = [function, count = std::ssize(sources)](const Values& operands,
                                                              const Values& gradients) {
      Values arguments(operands.begin() + count, operands.end());
      arguments.insert(arguments.end(), gradients.begin(), gradients.end());
      return replay(*function, arguments);
    };
    return with_gradient(results_, sources, saved, rule);
  }

  // From the saved values and the gradients of the results, to the gradients of the sources.
  GraphPtr trace_function(const Values& saved, const Values& sources) const {
    std::vector<Type> types;
    for (const Values* values : {&saved, &results_}) {
      for (const Value value : *values) types.push_back(value.type());
    }
    return trace(types, reference::folding(), [&](const Values& params) {
      Context& context = scope_.context;
      const std::string& name = node_.list(kGradientFunction).functions.at(0).name;
      const Items outputs = call(context, context.library.function(name, nullptr), arguments(saved, params),
                                 std::vector<bool>(sources.size(), true));
      if (const Obstacle obstacle = context.obstacle_in(outputs))
        throw explain(context.obstacles.causes(obstacle), name);
      Values gradients;
      for (size_t i = 0; i < sources.size(); ++i) {
        const Value gradient = outputs[i].value;
        const Type& type = sources[i].type();
        const bool fits = outputs[i].is_tensor() && !type.is_list() &&
                          (covers(gradient.type(), type) || covers(type, gradient.type()));
        if (!fits) unsupported("its gradient {} does not give {}", quote(name), to_string(type));
        gradients.push_back(gradient);
      }
      return gradients;
    });
  }

  Items arguments(const Values& saved, const Values& params) const {
    Items items;
    size_t next_saved = 0, next_gradient = saved.size(), output = 0;
    for (const int64_t position : node_.list(kGradientArguments).integers) {
      if (position >= 0) {
        // A lowering may need to know it, as it does an axis.
        const Tensor* known = saved[next_saved].constant();
        items.push_back(Item::tensor(known ? constant(*known) : params[next_saved]));
        ++next_saved;
        continue;
      }
      const bool has_gradient = output < scope_.outputs.size() && is_float_tensor(scope_.outputs[output++]);
      items.push_back(has_gradient ? Item::tensor(params[next_gradient++]) : Item());
    }
    return items;
  }

  const OpNode& node_;
  Scope& scope_;
  Values results_;  // The outputs that are floats.
};

}  // namespace

void attach_gradient(const OpNode& node) {
  const bool is_special = rule_of(node) || !override_of(node).empty() || node.op() == "PreventGradient" ||
                          find_attribute(node.scope().node, kGradientFunction);
  if (is_special) Attachment(node).attach();
}

}  // namespace thaw::tf
