// Decompositions, solvers and special functions.

#include "host_ops/linear_algebra.h"

#include "frontends/tensorflow/ops/host_op.h"
#include "host_ops/special_functions.h"

namespace thaw::tf {
namespace {

using namespace ir;
using host_ops::Factors;
using enum host_ops::SpecialFunction;

// A result for each matrix of the batch.
Result per_matrix(Value matrices, const std::vector<Size>& sizes = {}) {
  return leading_axes(matrices.dtype(), matrices, -2, sizes);
}

Value matrices_of(const OpNode& node, int position = 0) {
  return with_rank_at_least(node[position], 2, "the matrices");
}

Size smaller_size(Value matrices) { return Size(minimum(size_of(matrices, -2), size_of(matrices, -1))); }

// An operand and not a capture, so that an exporter sees it.
Value is_adjoint(const OpNode& node) { return scalar(DType::Bool, node.flag("adjoint", false)); }

Values lower_cholesky(const OpNode& node) {
  return {host_value(HostFn::Cholesky, {node[0]}, shaped_like(node[0].dtype(), node[0]),
                     [](Arguments in) { return host_ops::cholesky(in[0]); })};
}

Values lower_inverse(const OpNode& node) {
  return {host_value(HostFn::Invert, {node[0], is_adjoint(node)}, shaped_like(node[0].dtype(), node[0]),
                     [](Arguments in) { return host_ops::invert(in[0], in[1].item<bool>()); })};
}

Values lower_solve(const OpNode& node) {
  return {host_value(HostFn::Solve, {node[0], node[1], is_adjoint(node)},
                     shaped_like(node[0].dtype(), node[1]),
                     [](Arguments in) { return host_ops::solve(in[0], in[1], in[2].item<bool>()); })};
}

// The only solver whose batch axes broadcast.
Values lower_triangular_solve(const OpNode& node) {
  Values operands = {matrices_of(node, 0), matrices_of(node, 1)};
  const auto batch_of = [](Value x) { return zeros(DType::U8, shape_of(x, 0, -2)); };
  const Value batch = shape_of(broadcast_together({batch_of(operands[0]), batch_of(operands[1])})[0]);
  for (Value& x : operands) x = broadcast(x, make_shape({batch, shape_of(x, -2, x.rank())}));
  operands.insert(operands.end(), {scalar(DType::Bool, node.flag("lower", true)), is_adjoint(node)});
  return {host_value(
      HostFn::SolveTriangular, operands, shaped_like(node[0].dtype(), operands[1]), [](Arguments in) {
        return host_ops::solve_triangular(in[0], in[1], in[2].item<bool>(), in[3].item<bool>());
      })};
}

Values lower_least_squares(const OpNode& node) {
  const Result x = per_matrix(node[0], {{matrices_of(node, 0), -1}, {matrices_of(node, 1), -1}});
  return {host_value("least_squares", node.inputs(0, 3), x, [fast = node.flag("fast", true)](Arguments in) {
    return fast ? host_ops::solve_ridge(in[0], in[1], host_ops::real_of(in[2], "the regularisation"))
                : host_ops::solve_least_squares(in[0], in[1]);
  })};
}

Values lower_tridiagonal_solve(const OpNode& node) {
  return {host_value("solve_tridiagonal", {node[0], node[1]}, shaped_like(node[0].dtype(), node[1]),
                     [](Arguments in) { return host_ops::solve_tridiagonal(in[0], in[1]); })};
}

Values lower_tridiagonal_matmul(const OpNode& node) {
  const Value x = matrices_of(node, 3);
  const Value last = size_of(x, -2) - 1;
  const auto rows = [&](Value matrix, int64_t first) { return slice_axis(matrix, -2, index(first), last); };
  const auto diagonal = [&](int position) { return move_axis(matrices_of(node, position), -1, -2); };
  const Value edge = zeros_like(slice_axis(x, -2, index(0), index(1)));
  const Value from_below = concat({rows(diagonal(0), 0) * rows(x, 1), edge}, -2);
  const Value from_above = concat({edge, rows(diagonal(2), 1) * rows(x, 0)}, -2);
  return {diagonal(1) * x + from_below + from_above};
}

Values lower_determinant(const OpNode& node) {
  return {host_value(HostFn::Determinant, {node[0]}, per_matrix(node[0]),
                     [](Arguments in) { return host_ops::determinant(in[0]); })};
}

Values lower_log_determinant(const OpNode& node) {
  return host_values(HostFn::LogDeterminant, {node[0]}, {per_matrix(node[0]), per_matrix(node[0])},
                     [](Arguments in) { return host_ops::log_determinant(in[0]); });
}

Values lower_lu(const OpNode& node) {
  const Values parts = host_values(
      "lu", {node[0]}, {shaped_like(node[0].dtype(), node[0]), leading_axes(DType::I64, node[0], -1)},
      [](Arguments in) { return host_ops::lu(in[0]); });
  return {parts[0], cast(parts[1], node.dtype("output_idx_type", DType::I32))};
}

Factors factors_of(const OpNode& node, std::string_view wanted) {
  if (!node.flag(wanted, true)) return Factors::None;
  return node.flag("full_matrices", false) ? Factors::Full : Factors::Thin;
}

// The orthogonal factor on the side of one of the matrices' axes.
Result factor_for(Value matrices, int axis, Factors factors) {
  const Size rows(matrices, axis);
  return per_matrix(matrices, {rows, factors == Factors::None   ? 0
                                     : factors == Factors::Full ? rows
                                                                : smaller_size(matrices)});
}

// A factor that was not asked for is an empty vector.
Values without_unwanted(Values parts, Factors factors) {
  if (factors == Factors::None)
    std::fill(parts.begin() + 1, parts.end(), zeros(parts[0].dtype(), indices({0})));
  return parts;
}

Values lower_qr(const OpNode& node) {
  const Value a = matrices_of(node);
  const Factors factors = node.flag("full_matrices", false) ? Factors::Full : Factors::Thin;
  const Result q = factor_for(a, -2, factors);
  return host_values("qr", {a}, {q, per_matrix(a, {q.sizes.back(), {a, -1}})},
                     [=](Arguments in) { return host_ops::qr(in[0], factors); });
}

Values lower_svd(const OpNode& node) {
  const Value a = matrices_of(node);
  const Factors factors = factors_of(node, "compute_uv");
  const std::vector<Result> results = {per_matrix(a, {smaller_size(a)}), factor_for(a, -2, factors),
                                       factor_for(a, -1, factors)};
  return without_unwanted(
      host_values("svd", {a}, results, [=](Arguments in) { return host_ops::svd(in[0], factors); }), factors);
}

Values lower_symmetric_eigen(const OpNode& node) {
  const Value a = matrices_of(node);
  const Factors factors = factors_of(node, "compute_v");
  const Values parts =
      host_values("symmetric_eigen", {a}, {per_matrix(a, {{a, -1}}), factor_for(a, -1, factors)},
                  [=](Arguments in) { return host_ops::symmetric_eigen(in[0], factors); });
  return without_unwanted(parts, factors);
}

Values evaluate(const OpNode& node, host_ops::SpecialFunction function) {
  if (!is_float(node[0].dtype())) fail("the input must be a float, not {}", name_of(node[0].dtype()));
  const Values operands = broadcast_together(node.inputs());
  return {host_value("special_function", operands, shaped_like(node[0].dtype(), operands[0]),
                     [=](Arguments in) { return host_ops::evaluate(function, in); })};
}

template <host_ops::SpecialFunction Function>
Values lower_special(const OpNode& node) {
  return evaluate(node, Function);
}

constexpr OpEntry kMatrixOps[] = {
    {"Cholesky BatchCholesky", lower_cholesky},
    {"MatrixInverse BatchMatrixInverse", lower_inverse},
    {"MatrixSolve BatchMatrixSolve", lower_solve},
    {"MatrixTriangularSolve BatchMatrixTriangularSolve", lower_triangular_solve},
    {"MatrixSolveLs BatchMatrixSolveLs", lower_least_squares},
    {"TridiagonalSolve", lower_tridiagonal_solve},
    {"TridiagonalMatMul", lower_tridiagonal_matmul},
    {"MatrixDeterminant BatchMatrixDeterminant", lower_determinant},
    {"LogMatrixDeterminant", lower_log_determinant, "sign log_abs_determinant"},
    {"Lu", lower_lu, "lu p"},
    {"Qr", lower_qr, "q r"},
    {"Svd BatchSvd", lower_svd, "s u v"},
    {"SelfAdjointEigV2 BatchSelfAdjointEigV2", lower_symmetric_eigen, "e v"},
};

constexpr OpEntry kSpecialOps[] = {
    {"Lgamma", lower_special<LogGamma>},
    {"Digamma", lower_special<Digamma>},
    {"Polygamma", lower_special<Polygamma>},
    {"Igamma", lower_special<LowerGamma>},
    {"Igammac", lower_special<UpperGamma>},
    {"Betainc", lower_special<IncompleteBeta>},
    {"Zeta", lower_special<Zeta>},
    {"Erfinv", lower_special<InverseErf>},
    {"Ndtri", lower_special<InverseNormal>},
    {"BesselI0", lower_special<BesselI0>},
    {"BesselI0e", lower_special<BesselI0Scaled>},
    {"BesselI1", lower_special<BesselI1>},
    {"BesselI1e", lower_special<BesselI1Scaled>},
    {"BesselJ0", lower_special<BesselJ0>},
    {"BesselJ1", lower_special<BesselJ1>},
    {"BesselK0", lower_special<BesselK0>},
    {"BesselK0e", lower_special<BesselK0Scaled>},
    {"BesselK1", lower_special<BesselK1>},
    {"BesselK1e", lower_special<BesselK1Scaled>},
    {"BesselY0", lower_special<BesselY0>},
    {"BesselY1", lower_special<BesselY1>},
};

}  // namespace

OpTable linear_algebra_ops() { return kMatrixOps; }
OpTable special_function_ops() { return kSpecialOps; }

}  // namespace thaw::tf
