// Finds the groups that can share a kernel with a reduction before them. Softmax and the norms pass over each
// row several times, and if no pass looks at another row's results, a barrier does in place of a new kernel.

#include "backends/cuda/fusion.h"

namespace thaw::cuda {
namespace {

// A block takes a whole row, so a few very long ones would leave most of the GPU idle.
constexpr int64_t kLongestRow = 1 << 14;
constexpr size_t kMostSequels = 5;

// Whether `narrow`, broadcast, gives each of its elements to one row of `wide`.
bool spreads_along_rows(Shape narrow, const Shape& wide) {
  narrow.insert(narrow.begin(), wide.size() - narrow.size(), 1);
  const auto first_spread = std::ranges::mismatch(narrow, wide).in1;
  return std::all_of(first_spread, narrow.end(), [](int64_t size) { return size == 1; });
}

// Whether each row of the node's result needs only the same row of this input.
bool keeps_rows(const ir::Node& node, int input, int64_t rows) {
  const ir::Value operand = node.inputs[input];
  if (access_to(node, input) == Access::Aligned || reduces_rows(node)) return true;
  return (is_pointwise(node.kind()) || node.kind() == ir::Kind::Broadcast) &&
         size_in_elements(operand) == rows && spreads_along_rows(operand.shape(), node.types[0].shape);
}

}  // namespace

bool reduces_rows(const ir::Node& node) {
  const auto* op = node.op.get_if<ir::Reduce>();
  if (!op) return false;
  Shape kept = node.inputs[0].shape();
  for (int axis : op->axes) kept[axis] = 1;
  return spreads_along_rows(kept, node.inputs[0].shape());
}

bool Fusion::can_be_sequel(const Group& group, const Group& first) const {
  if (!first.head || !reduces_rows(*first.head) || first.sequels.size() == kMostSequels) return false;
  const int64_t rows = size_in_elements(first.head->result()),
                count = size_in_elements(first.head->inputs[0]);
  const bool has_same_rows = group.head ? reduces_rows(*group.head) &&
                                              size_in_elements(group.head->result()) == rows &&
                                              size_in_elements(group.head->inputs[0]) == count
                                        : size_in_elements(group.first().result()) == count;
  if (!has_same_rows || count / rows > kLongestRow) return false;

  const auto is_in_kernel = [&](const ir::Node& node) {
    return is_in(node, first) ||
           std::ranges::any_of(first.sequels, [&](auto* one) { return is_in(node, *one); });
  };
  // Whether the node takes what this kernel computes only from its own row, where `is_own_row` says so far.
  const auto reads_own_row = [&](const auto& self, const ir::Node& node, bool is_own_row) -> bool {
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (access_to(node, i) == Access::None) continue;
      const ir::Node& source = *unreshaped(node.inputs[i]).node;
      const bool stays = is_own_row && keeps_rows(node, i, rows);
      if (is_inlined(source) ? !self(self, source, stays)
                             : is_in_kernel(source) && (!stays || is_scattered(source))) {
        return false;
      }
    }
    return true;
  };
  const auto is_local = [&](const ir::Node* node) {
    return !node || reads_own_row(reads_own_row, *node, true);
  };
  return is_local(group.head) && std::ranges::all_of(group.members, is_local);
}

void Fusion::find_sequels() {
  std::vector<const Group*> kernels;
  for (const Group* group : order_) {
    if (kernels.empty() || !can_be_sequel(*group, *kernels.back())) {
      kernels.push_back(group);
    } else {
      groups_[kernels.back() - groups_.data()].sequels.push_back(group);
    }
  }
  order_ = std::move(kernels);
}

}  // namespace thaw::cuda
