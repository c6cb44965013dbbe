// The Apply ops. Each rule takes the op's inputs, with variables replaced by their values, and gives the new
// values of the variables, which are the first inputs.

#include "frontends/tensorflow/ops/variables.h"

namespace thaw::tf {
namespace {

using Rule = Values (*)(const OpNode& node, const Values& in);

Value sign(Value x) { return ir::unary(ir::UnaryFn::Sign, x); }

Value average(Value old, Value sample, Value decay) { return old + (sample - old) * (1 - decay); }

// The proximal step of L1 and L2 regularisation.
Value shrink(Value var, Value rate, Value l1, Value l2) {
  return sign(var) * ir::maximum(ir::abs(var) - rate * l1, 0) / (1 + rate * l2);
}

Values gradient_descent(const OpNode& /*node*/, const Values& in) { return {in[0] - in[1] * in[2]}; }

Values proximal_gradient_descent(const OpNode& /*node*/, const Values& in) {
  const Value rate = in[1], l1 = in[2], l2 = in[3], grad = in[4];
  return {shrink(in[0] - rate * grad, rate, l1, l2)};
}

Values momentum(const OpNode& node, const Values& in) {
  const Value rate = in[2], grad = in[3], decay = in[4];
  const Value velocity = in[1] * decay + grad;
  return {in[0] - rate * (node.flag("use_nesterov", false) ? grad + velocity * decay : velocity), velocity};
}

Values keras_momentum(const OpNode& node, const Values& in) {
  const Value rate = in[2], grad = in[3], decay = in[4];
  const Value velocity = in[1] * decay - grad * rate;
  return {in[0] + (node.flag("use_nesterov", false) ? velocity * decay - grad * rate : velocity), velocity};
}

Values adagrad(const OpNode& node, const Values& in) {
  const Value rate = in[2], grad = in.back();
  const Value squares = node.flag("update_slots", true) ? in[1] + grad * grad : in[1];
  const Value scale = node.op().ends_with("V2") ? ir::sqrt(squares) + in[3] : ir::sqrt(squares);
  return {in[0] - rate * grad / scale, squares};
}

Values proximal_adagrad(const OpNode& /*node*/, const Values& in) {
  const Value l1 = in[3], l2 = in[4], grad = in[5];
  const Value squares = in[1] + grad * grad;
  const Value rate = in[2] * ir::rsqrt(squares);
  return {shrink(in[0] - rate * grad, rate, l1, l2), squares};
}

Values adagrad_dual_averaging(const OpNode& /*node*/, const Values& in) {
  const Value grad = in[3], rate = in[4], l1 = in[5], l2 = in[6], step = ir::cast(in[7], grad.dtype());
  const Value sum = in[1] + grad;
  const Value squares = in[2] + grad * grad;
  const Value shrunk = sign(sum) * ir::maximum(ir::abs(sum) - step * l1, 0);
  return {-rate * shrunk / (l2 * step * rate + ir::sqrt(squares)), sum, squares};
}

Values adadelta(const OpNode& /*node*/, const Values& in) {
  const Value rate = in[3], rho = in[4], epsilon = in[5], grad = in[6];
  const Value squares = average(in[1], grad * grad, rho);
  const Value step = ir::sqrt(in[2] + epsilon) * ir::rsqrt(squares + epsilon) * grad;
  return {in[0] - rate * step, squares, average(in[2], step * step, rho)};
}

Values rms_prop(const OpNode& /*node*/, const Values& in) {
  const Value rate = in[3], rho = in[4], decay = in[5], epsilon = in[6], grad = in[7];
  const Value squares = average(in[1], grad * grad, rho);
  const Value velocity = in[2] * decay + rate * grad / ir::sqrt(squares + epsilon);
  return {in[0] - velocity, squares, velocity};
}

Values centered_rms_prop(const OpNode& /*node*/, const Values& in) {
  const Value rate = in[4], rho = in[5], decay = in[6], epsilon = in[7], grad = in[8];
  const Value mean = average(in[1], grad, rho);
  const Value squares = average(in[2], grad * grad, rho);
  const Value velocity = in[3] * decay + rate * grad / ir::sqrt(squares - mean * mean + epsilon);
  return {in[0] - velocity, mean, squares, velocity};
}

Values adam(const OpNode& node, const Values& in) {
  const Value beta1 = in[6], beta2 = in[7], epsilon = in[8], grad = in[9];
  const Value rate = in[5] * ir::sqrt(1 - in[4]) / (1 - in[3]);
  const Value mean = average(in[1], grad, beta1);
  const Value squares = average(in[2], grad * grad, beta2);
  const Value direction = node.flag("use_nesterov", false) ? average(mean, grad, beta1) : mean;
  return {in[0] - direction * rate / (ir::sqrt(squares) + epsilon), mean, squares};
}

Values amsgrad(const OpNode& /*node*/, const Values& in) {
  const Value beta1 = in[7], beta2 = in[8], epsilon = in[9], grad = in[10];
  const Value rate = in[6] * ir::sqrt(1 - in[5]) / (1 - in[4]);
  const Value mean = average(in[1], grad, beta1);
  const Value squares = average(in[2], grad * grad, beta2);
  const Value largest = ir::maximum(in[3], squares);
  return {in[0] - mean * rate / (ir::sqrt(largest) + epsilon), mean, squares, largest};
}

Values adamax(const OpNode& /*node*/, const Values& in) {
  const Value rate = in[4] / (1 - in[3]), beta1 = in[5], beta2 = in[6], epsilon = in[7], grad = in[8];
  const Value mean = average(in[1], grad, beta1);
  const Value largest = ir::maximum(beta2 * in[2], ir::abs(grad));
  return {in[0] - rate * mean / (largest + epsilon), mean, largest};
}

Values ftrl(const OpNode& node, const Values& in) {
  const Value var = in[0], grad = in[3], rate = in[4], l1 = in[5], l2 = in[6], power = -in.back();
  const Value shrunk_grad = node.op().ends_with("V2") ? grad + 2 * in[7] * var : grad;
  const Value squares = in[1] + grad * grad;
  const Value root = ir::binary(ir::BinaryFn::Pow, squares, power);
  const Value growth = root - ir::binary(ir::BinaryFn::Pow, in[1], power);
  // The linear term may be kept multiplied by the rate, which allows a rate of zero.
  const bool is_scaled = node.flag("multiply_linear_by_lr", false);
  const Value linear =
      in[2] + (is_scaled ? shrunk_grad * rate - growth * var : shrunk_grad - growth / rate * var);
  const Value limit = is_scaled ? l1 * rate : l1;
  const Value quadratic = is_scaled ? root + 2 * l2 * rate : root / rate + 2 * l2;
  return {ir::where(ir::abs(linear) > limit, (limit * sign(linear) - linear) / quadratic, 0), squares,
          linear};
}

Values sign_step(const OpNode& node, const Values& in) {
  const Value rate = in[2], grad = in[6];
  const Value mean = average(in[1], grad, in[5]);
  const Value agreement = in[4] * sign(grad) * sign(mean);
  const Value scale = node.op().ends_with("AddSign") ? in[3] + agreement : ir::exp(in[3] * agreement);
  return {in[0] - rate * scale * grad, mean};
}

// The sparse ops take row numbers after the gradient. A row may occur twice, so rows are updated in turn.
Values apply_to_rows(const OpNode& node, Rule rule, Values in, int variable_count, int gradient) {
  const Value rows = in[gradient + 1];
  in.erase(in.begin() + gradient + 1);
  if (rows.rank() != 1) fail("the indices must be a vector");
  const Value count = ir::size_of(rows, 0);
  ir::check(ir::equal(count, ir::size_of(in[gradient], 0)), "the gradient must have a row for each index");

  Values initial(in.begin(), in.begin() + variable_count);
  initial.push_back(ir::index(0));
  const auto step = [&](Values state) {
    const Value row = ir::gather(rows, state.back());
    Values operands = in;
    operands[gradient] = ir::gather(in[gradient], state.back());
    for (int i = 0; i < variable_count; ++i) operands[i] = ir::gather(state[i], row);
    const Values updated = rule(node, operands);
    for (int i = 0; i < variable_count; ++i)
      state[i] = ir::scatter(state[i], ir::expand_dims(row, 0), updated[i]);
    state.back() = state.back() + 1;
    return state;
  };
  return ir::while_loop(initial, [&](const Values& state) { return state.back() < count; }, step);
}

Values apply_rule(const OpNode& node, Rule rule, int variable_count, int input_count, int gradient) {
  const bool is_sparse = node.op().find("Sparse") != std::string::npos;
  if (node.input_count() != input_count + is_sparse) fail("there must be {} inputs", input_count + is_sparse);
  Values in;
  for (int i = 0; i < node.input_count(); ++i)
    in.push_back(i < variable_count ? read_variable(node, i) : node[i]);
  const Values updated = is_sparse ? apply_to_rows(node, rule, in, variable_count, gradient) : rule(node, in);
  for (int i = 0; i < variable_count; ++i) write_variable(node, i, updated[i]);
  return {};
}

// The count and the gradient's position are those of the dense op.
template <Rule rule, int variable_count, int input_count, int gradient = input_count - 1>
Values optimizer(const OpNode& node) {
  return apply_rule(node, rule, variable_count, input_count, gradient);
}

constexpr OpEntry kOps[] = {
    {"ApplyGradientDescent ResourceApplyGradientDescent", optimizer<gradient_descent, 1, 3>},
    {"ApplyProximalGradientDescent ResourceApplyProximalGradientDescent SparseApplyProximalGradientDescent "
     "ResourceSparseApplyProximalGradientDescent",
     optimizer<proximal_gradient_descent, 1, 5>},
    {"ApplyMomentum ResourceApplyMomentum SparseApplyMomentum ResourceSparseApplyMomentum",
     optimizer<momentum, 2, 5, 3>},
    {"ResourceApplyKerasMomentum ResourceSparseApplyKerasMomentum", optimizer<keras_momentum, 2, 5, 3>},
    {"ApplyAdagrad ResourceApplyAdagrad SparseApplyAdagrad ResourceSparseApplyAdagrad",
     optimizer<adagrad, 2, 4>},
    {"ApplyAdagradV2 ResourceApplyAdagradV2 SparseApplyAdagradV2 ResourceSparseApplyAdagradV2",
     optimizer<adagrad, 2, 5>},
    {"ApplyProximalAdagrad ResourceApplyProximalAdagrad SparseApplyProximalAdagrad "
     "ResourceSparseApplyProximalAdagrad",
     optimizer<proximal_adagrad, 2, 6>},
    {"ApplyAdagradDA ResourceApplyAdagradDA SparseApplyAdagradDA ResourceSparseApplyAdagradDA",
     optimizer<adagrad_dual_averaging, 3, 8, 3>},
    {"ApplyAdadelta ResourceApplyAdadelta SparseApplyAdadelta ResourceSparseApplyAdadelta",
     optimizer<adadelta, 3, 7>},
    {"ApplyRMSProp ResourceApplyRMSProp SparseApplyRMSProp ResourceSparseApplyRMSProp",
     optimizer<rms_prop, 3, 8>},
    {"ApplyCenteredRMSProp ResourceApplyCenteredRMSProp SparseApplyCenteredRMSProp "
     "ResourceSparseApplyCenteredRMSProp",
     optimizer<centered_rms_prop, 4, 9>},
    {"ApplyAdam ResourceApplyAdam", optimizer<adam, 3, 10>},
    {"ResourceApplyAdamWithAmsgrad", optimizer<amsgrad, 4, 11>},
    {"ApplyAdaMax ResourceApplyAdaMax", optimizer<adamax, 3, 9>},
    {"ApplyFtrl ResourceApplyFtrl SparseApplyFtrl ResourceSparseApplyFtrl", optimizer<ftrl, 3, 8, 3>},
    {"ApplyFtrlV2 ResourceApplyFtrlV2 SparseApplyFtrlV2 ResourceSparseApplyFtrlV2", optimizer<ftrl, 3, 9, 3>},
    {"ApplyAddSign ResourceApplyAddSign ApplyPowerSign ResourceApplyPowerSign", optimizer<sign_step, 2, 7>},
};

}  // namespace

OpTable optimizer_ops() { return kOps; }

}  // namespace thaw::tf
