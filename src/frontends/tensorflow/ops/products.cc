// Matrix products and Einsum.

#include "frontends/tensorflow/ops/products.h"

#include "frontends/tensorflow/ops/axes.h"
#include "frontends/tensorflow/ops/layers.h"
#include "frontends/tensorflow/ops/operands.h"

namespace thaw::tf {
namespace {

using namespace ir;

Values lower_matmul(const OpNode& node) {
  Value a = with_rank(node[0], 2, "the first matrix");
  Value b = with_rank(node[1], 2, "the second matrix");
  if (node.op() == "SparseMatMul") {  // Its operands are dense; sparsity is only a hint.
    a = widen(a);
    b = widen(b);
  }
  return {apply_fused_ops(node,
                          matmul(a, b, {node.flag("transpose_a", false), node.flag("transpose_b", false)}))};
}

Values lower_batch_matmul(const OpNode& node) {
  const DType dtype = node.dtype("Tout", node[0].dtype());
  const Value a = cast(with_rank_at_least(node[0], 2, "the first operand"), dtype);
  const Value b = cast(with_rank_at_least(node[1], 2, "the second operand"), dtype);
  if (node.op() == "BatchMatMul") {
    with_rank(b, a.rank(), "the second operand");
    for (int axis = 0; axis < a.rank() - 2; ++axis) require_same_size(a, axis, b, axis, "the batch sizes");
  }
  const MatMul adjoint{node.flag("adj_x", false), node.flag("adj_y", false)};
  return {matmul(adjoint.transpose_a ? conjugate(a) : a, adjoint.transpose_b ? conjugate(b) : b, adjoint)};
}

// One label for each axis. An ellipsis stands for ..., -2, -1, so that its axes align on the right.
using Labels = Axes;

int position_of(int label, const Labels& labels) {
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = text.find("...");
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      labels = labels + axis_range(-ellipsis_rank, 0);
      i += 2;
    } else if (text[i] == '.' || text[i] == ',') {
      fail("{} is not a list of subscripts", quote(text));
    } else {
      labels.push_back(static_cast<unsigned char>(text[i]));
    }
  }
  return labels;
}

struct Term {
  Value value;
  Labels labels;

  Term(Value x, Labels labels) : value(x), labels(std::move(labels)) {}

  Term(Value x, std::string_view subscripts)
      : Term(x, parse_labels(subscripts, x.rank() + 3 - static_cast<int>(subscripts.size()))) {
    if (labels.size() != x.rank()) fail("the subscripts {} do not suit rank {}", quote(subscripts), x.rank());
  }

  int ellipsis_rank() const { return labels.empty() ? 0 : std::max(-std::ranges::min(labels), 0); }

  Value arranged(const Labels& order) const {
    std::vector<int> permutation;
    for (const int label : order) permutation.push_back(position_of(label, labels));
    return std::ranges::is_sorted(permutation) ? value : transpose(value, permutation);
  }

  Value shape(const Labels& of) const {
    Values sizes;
    for (const int label : of) sizes.push_back(size_of(value, position_of(label, labels)));
    return make_shape(sizes);
  }

  // [batch..., rows, columns].
  Value as_matrices(const Labels& batch, const Labels& rows, const Labels& columns) const {
    const int first_row = static_cast<int>(batch.size());
    const Value x = merge_axes(arranged(batch + rows + columns), first_row + rows.size(), value.rank());
    return merge_axes(x, first_row, x.rank() - 1);
  }

  // A repeated label asks for a diagonal.
  void take_diagonals() {
    for (int axis = value.rank() - 1; axis > 0; --axis) {
      const int first = position_of(labels[axis], labels);
      if (first == axis) continue;
      require_same_size(value, first, value, axis, "the sizes of a repeated subscript");
      const Value size = size_of(value, first);
      const Value square = merge_axes(move_axis(value, axis, first + 1), first, first + 2);
      value = gather(square, iota(size) * (size + 1), first);
      labels.erase(labels.begin() + axis);
    }
  }

  void sum_all_but(const Labels& kept) {
    std::vector<int> axes;
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (!has(kept, labels[axis])) axes.push_back(axis);
    }
    if (!axes.empty()) value = reduce(ReduceFn::Sum, value, axes);
    std::erase_if(labels, [&](int label) { return !has(kept, label); });
  }
};

// One MatMul, whose flags replace the transposes that they can.
Term contract(const Term& a, const Term& b, const Labels& output) {
  Labels batch, summed, rows, columns;
  for (const int label : a.labels) {
    (!has(b.labels, label) ? rows : has(output, label) ? batch : summed).push_back(label);
  }
  for (const int label : b.labels) {
    if (!has(a.labels, label)) columns.push_back(label);
  }
  const MatMul how{
      a.labels != batch + rows + summed && a.labels == batch + summed + rows,
      b.labels != batch + summed + columns && !summed.empty() && b.labels.back() == summed.back()};
  const Value left =
      how.transpose_a ? a.as_matrices(batch, summed, rows) : a.as_matrices(batch, rows, summed);
  const Value right =
      how.transpose_b ? b.as_matrices(batch, columns, summed) : b.as_matrices(batch, summed, columns);
  const Value product = summed.empty() ? left * right : matmul(left, right, how);
  const Value shape = make_shape({shape_of(product, 0, product.rank() - 2), a.shape(rows), b.shape(columns)});
  return {reshape(product, shape), batch + rows + columns};
}

// A label that the output repeats spreads the result along a diagonal.
Value arrange_output(const Term& term, const Labels& output) {
  Labels distinct;
  for (const int label : output) {
    if (!has(term.labels, label))
      fail("the output's subscript '{:c}' is in no input", static_cast<char>(label));
    if (!has(distinct, label)) distinct.push_back(label);
  }
  Value y = term.arranged(distinct);
  for (int axis = 0; axis < std::ssize(output); ++axis) {
    const int first = position_of(output[axis], output);
    if (first == axis) continue;
    y = expand_dims(y, axis);
    const Value places = iota(size_of(y, first));
    y = where(equal(align_left(places, y.rank() - first), align_left(places, y.rank() - axis)), y, 0);
  }
  return y;
}

constexpr OpEntry kOps[] = {
    {"MatMul SparseMatMul _FusedMatMul", lower_matmul},
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", lower_batch_matmul},
    {"Einsum XlaEinsum", [](const OpNode& n) -> Values { return {einsum(n.text("equation"), n.inputs())}; }},
};

}  // namespace

Value einsum(const std::string& equation, const Values& operands) {
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) fail("the equation {} has no \"->\"", quote(equation));
  const std::string left = equation.substr(0, arrow);
  const size_t comma = left.find(',');
  const bool is_product = comma != std::string::npos;
  if (operands.size() != (is_product ? 2 : 1)) {
    fail("the equation {} does not suit {} operands", quote(equation), operands.size());
  }
  Term a(operands[0], left.substr(0, comma));
  Term b = is_product ? Term(operands[1], left.substr(comma + 1)) : Term(Value{}, Labels{});
  const int ellipsis_rank = std::max(a.ellipsis_rank(), b.ellipsis_rank());
  const Labels output = parse_labels(equation.substr(arrow + 2), ellipsis_rank);
  if (ellipsis_rank > 0 && !has(output, -1))
    fail("the output of {} lacks the inputs' ellipsis", quote(equation));

  a.take_diagonals();
  a.sum_all_but(output + b.labels);
  if (!is_product) return arrange_output(a, output);
  b.take_diagonals();
  b.sum_all_but(output + a.labels);
  for (const int label : a.labels) {
    if (label < 0 || !has(b.labels, label)) continue;
    require_same_size(a.value, position_of(label, a.labels), b.value, position_of(label, b.labels),
                      "the sizes of a subscript");
  }
  return arrange_output(contract(a, b, output), output);
}

OpTable product_ops() { return kOps; }

}  // namespace thaw::tf
