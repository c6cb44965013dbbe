#include "backends/cpu/view.h"

#include "backends/cpu/step.h"

namespace thaw::cpu {
namespace {

std::optional<View::Matrices> as_operand(const View& view, const ir::Node& product, int position) {
  const ir::Value operand = product.inputs[position];
  Shape full = product.types[0].shape;
  std::copy_n(operand.shape().end() - 2, 2, full.end() - 2);
  const std::optional<View> batch = view.broadcast(operand.shape(), full);
  const auto matrices = batch ? batch->as_matrices(operand.dim(-2), operand.dim(-1)) : std::nullopt;
  const auto& how = product.op.get<ir::MatMul>();
  return matrices && (position == 0 ? how.transpose_a : how.transpose_b) ? matrices->transposed() : matrices;
}

}  // namespace

int64_t View::Matrices::offset_of(int64_t matrix) const {
  int64_t total = offset;
  for (auto loop = batch.rbegin(); matrix > 0; matrix /= loop->size, ++loop)
    total += matrix % loop->size * loop->stride;
  return total;
}

View::View(const std::vector<Loops>& axes, int64_t offset) : offset_(offset) {
  for (const Loops& axis : axes) {
    for (const Loop loop : axis) {
      if (loop.size == 1) continue;
      if (!loops_.empty() && loops_.back().stride == loop.size * loop.stride) {
        loops_.back() = {loops_.back().size * loop.size, loop.stride};
      } else {
        loops_.push_back(loop);
      }
    }
  }
}

std::optional<std::vector<View::Loops>> View::by_axis(const Shape& shape) const {
  std::vector<Loops> axes;
  Loops rest(loops_.rbegin(), loops_.rend());
  for (int64_t size : shape) {
    for (axes.emplace_back(); size > 1;) {
      Loop& loop = rest.back();
      const int64_t taken = std::min(size, loop.size);
      if (std::max(size, loop.size) % taken != 0) return {};
      loop.size /= taken;
      size /= taken;
      axes.back().push_back({taken, loop.size * loop.stride});
      if (loop.size == 1) rest.pop_back();
    }
  }
  return axes;
}

std::optional<View> View::transposed(const Shape& shape, std::span<const int> permutation) const {
  const auto axes = by_axis(shape);
  if (!axes) return {};
  std::vector<Loops> permuted;
  for (const int axis : permutation) permuted.push_back((*axes)[axis]);
  return View(permuted, offset_);
}

std::optional<View> View::broadcast(const Shape& from, const Shape& to) const {
  auto axes = by_axis(from);
  if (!axes) return {};
  axes->insert(axes->begin(), to.size() - from.size(), {});
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if ((*axes)[axis].empty()) (*axes)[axis] = {{to[axis], 0}};
  }
  return View(*axes, offset_);
}

std::optional<View> View::sliced(const ir::Node& slice) const {
  const Shape &from = slice.inputs[0].shape(), &to = slice.types[0].shape;
  auto axes = by_axis(from);
  if (!axes) return {};
  int64_t offset = offset_;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int64_t start = slice.inputs[1].constant()->data<int64_t>()[axis];
    if (slice.op.get<ir::Slice>().steps[axis] != 1 || start < 0 || start > from[axis] - to[axis]) return {};
    if (to[axis] == from[axis]) continue;
    if ((*axes)[axis].size() > 1) return {};
    (*axes)[axis][0].size = to[axis];
    offset += start * (*axes)[axis][0].stride;
  }
  return View(*axes, offset);
}

std::optional<View> View::through(const ir::Node& node) const {
  const Shape& shape = node.inputs[0].shape();
  if (const auto* transpose = node.op.get_if<ir::Transpose>())
    return transposed(shape, transpose->permutation);
  if (node.kind() == ir::Kind::Broadcast) return broadcast(shape, node.types[0].shape);
  return node.kind() == ir::Kind::Slice ? sliced(node) : *this;
}

std::optional<View::Matrices> View::as_matrices(int64_t rows, int64_t columns) const {
  int64_t count = 1;
  for (const Loop loop : loops_) count *= loop.size;
  const auto axes = by_axis({count / rows / columns, rows, columns});
  if (!axes || (*axes)[1].size() > 1 || (*axes)[2].size() > 1) return {};
  const auto stride = [&](int axis) { return (*axes)[axis].empty() ? 1 : (*axes)[axis][0].stride; };
  return Matrices{offset_, (*axes)[0], stride(1), stride(2)};
}

bool only_rearranges(const ir::Node& node) {
  using enum ir::Kind;
  return is_one_of(node.kind(), Reshape, Transpose, Broadcast, Slice) && suits_kernels(node) &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), std::mem_fn(&ir::Value::constant));
}

View::Matrices matrices_of(const ir::Node& product, int position) {
  return *as_operand(View(element_count(product.inputs[position].shape())), product, position);
}

ViewedMatrices view_operand(const Uses& uses, const ir::Node& product, int position) {
  const ir::Value operand = product.inputs[position];
  std::vector<const ir::Node*> nodes;  // The nearest first.
  for (ir::Value at = operand; uses.count(at) == 1 && uses.is_free(*at.node) && only_rearranges(*at.node);
       at = at.node->inputs[0]) {
    nodes.push_back(at.node);
  }
  for (;; nodes.pop_back()) {
    const ir::Value source = nodes.empty() ? operand : nodes.back()->inputs[0];
    std::optional<View> view = View(element_count(source.shape()));
    for (auto node = nodes.rbegin(); view && node != nodes.rend(); ++node) view = view->through(**node);
    const auto matrices = view ? as_operand(*view, product, position) : std::nullopt;
    if (matrices && (matrices->row_stride == 1 || matrices->column_stride == 1))
      return {source, *matrices, nodes};
  }
}

ViewedMatrices view_result(const Uses& uses, ir::Value result) {
  std::vector<const ir::Node*> nodes;
  for (const ir::Node* next = uses.sole_reader(result);
       next && only_rearranges(*next) && is_one_of(next->kind(), ir::Kind::Reshape, ir::Kind::Transpose);
       next = uses.sole_reader(next->result())) {
    nodes.push_back(next);
  }
  for (;; nodes.pop_back()) {
    std::optional<View> view = View(element_count(result.shape()));
    for (auto node = nodes.rbegin(); view && node != nodes.rend(); ++node) {
      const auto* transpose = (*node)->op.get_if<ir::Transpose>();
      if (!transpose) continue;
      std::vector<int> inverse(transpose->permutation.size());
      for (int axis = 0; axis < std::ssize(inverse); ++axis) inverse[transpose->permutation[axis]] = axis;
      view = view->transposed((*node)->types[0].shape, inverse);
    }
    const auto matrices = view ? view->as_matrices(result.dim(-2), result.dim(-1)) : std::nullopt;
    if (matrices && matrices->column_stride == 1)
      return {nodes.empty() ? result : nodes.back()->result(), *matrices, nodes};
  }
}

}  // namespace thaw::cpu
