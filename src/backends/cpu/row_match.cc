#include "backends/cpu/row_match.h"

#include "backends/cpu/pointwise_chain.h"
#include "backends/cpu/step.h"

namespace thaw::cpu {
namespace {

using Role = RowGroup::Role;

constexpr int64_t kLongestRow = 8192;

// The length of the rows, if the node reduces the last axes of float32 and no others.
std::optional<int64_t> reduced_row(const ir::Node& node) {
  const auto* reduce = node.op.get_if<ir::Reduce>();
  if (!reduce || node.types[0].dtype != DType::F32 || !suits_kernels(node)) return {};
  const Shape& shape = node.inputs[0].shape();
  int64_t length = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    if (!std::ranges::binary_search(reduce->axes, axis)) {
      if (length > 1) return {};
    } else {
      length *= shape[axis];
    }
  }
  return length;
}

class Matcher {
 public:
  Matcher(const Uses& uses, RowGroup& group) : uses_(uses), group_(group), nodes_(group.nodes) {}

  // As far as the last node at which no other value is still wanted.
  void grow_forwards() {
    size_t closed = 1;
    int open_uses = uses_.count(nodes_[0]->result());
    for (const ir::Node* next = uses_.next_reader(nodes_); next && fits(*next);
         next = uses_.next_reader(nodes_)) {
      open_uses -=
          static_cast<int>(std::ranges::count_if(next->inputs, [&](ir::Value x) { return holds(*x.node); }));
      nodes_.push_back(next);
      if (open_uses == 0 && next->kind() != ir::Kind::Reshape) closed = nodes_.size();
      open_uses += uses_.count(next->result());
    }
    nodes_.resize(closed);
  }

  void grow_backwards() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const ir::Value input : nodes_[i]->inputs) {
        const auto is_served = [&](const ir::Node* reader) {
          return holds(*reader) && group_.role_of(*reader, input) != Role::OnePerColumn;
        };
        if (!holds(*input.node) && std::ssize(uses_.readers(input)) == uses_.count(input) &&
            std::ranges::all_of(uses_.readers(input), is_served) && fits(*input.node)) {
          nodes_.push_back(input.node);
        }
      }
    }
    std::ranges::sort(nodes_, {}, &ir::Node::id);
  }

 private:
  bool holds(const ir::Node& node) const { return std::ranges::count(nodes_, &node) > 0; }

  bool fits(const ir::Node& node) const {
    if (nodes_.size() >= PointwiseChain::kMaxNodes || !uses_.is_free(node)) return false;
    if (node.kind() == ir::Kind::Reduce)
      return reduced_row(node) == group_.columns && element_count(node.types[0].shape) == group_.rows;
    const bool is_reshape = node.kind() == ir::Kind::Reshape && node.inputs[1].constant();
    if ((!is_reshape && !PointwiseChain::supports(node)) || !suits_kernels(node)) return false;
    const int64_t count = element_count(node.types[0].shape);
    if (count != group_.rows && count != group_.rows * group_.columns) return false;
    return is_reshape || std::ranges::all_of(node.inputs, [&](ir::Value operand) {
             const std::optional<Role> role = group_.role_of(node, operand);
             return role && (role != Role::OnePerColumn || !holds(*operand.node));
           });
  }

  const Uses& uses_;
  const RowGroup& group_;
  std::vector<const ir::Node*>& nodes_;
};

}  // namespace

std::optional<Role> RowGroup::role_of(const ir::Node& node, ir::Value operand) const {
  const int64_t count = element_count(operand.shape());
  if (!is_pointwise(node.kind())) return Role::Alike;
  if (count == 1 && operand.constant()) return Role::Scalar;
  const Shape& shape = node.types[0].shape;
  if (count == element_count(shape)) return Role::Alike;
  if (element_count(shape) == rows) return {};

  int64_t length = 1, own_length = 1;
  for (int axis = -1; length < columns; --axis) {
    length *= node.result().dim(axis);
    own_length *= -axis <= operand.rank() ? operand.dim(axis) : 1;
  }
  if (length != columns) return {};
  if (own_length == 1 && count == rows && operand.dtype() == DType::F32) return Role::OnePerRow;
  return own_length == columns && count == columns ? std::optional(Role::OnePerColumn) : std::nullopt;
}

std::optional<RowGroup> match_rows(const ir::Node& node, Uses& uses) {
  const std::optional<int64_t> columns = reduced_row(node);
  if (!columns || *columns == 1 || *columns > kLongestRow) return {};
  RowGroup group{element_count(node.types[0].shape), *columns, {&node}};
  Matcher matcher(uses, group);
  matcher.grow_forwards();
  matcher.grow_backwards();
  if (group.nodes.size() == 1) return {};
  for (const ir::Node* member : group.nodes) uses.take(*member);
  return group;
}

}  // namespace thaw::cpu
