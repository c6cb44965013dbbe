#pragma once

// Decides which values of a lowered graph reach memory. A node either belongs to one group, whose kernel
// computes each of its elements once, or is inlined: evaluated wherever an element of it is needed.

#include <vector>

#include "ir/graph.h"

namespace thaw::cuda {

// Positions are 32-bit, and have room to run past the end.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - (1 << 20);

inline int64_t size_in_elements(ir::Value value) { return element_count(value.shape()); }
inline size_t size_in_bytes(ir::Value value) { return size_in_elements(value) * size_of(value.dtype()); }

inline bool is_product(const ir::Node& node) { return node.family() == ir::Family::Product; }

// The value whose elements a reshaped one has.
ir::Value unreshaped(ir::Value value);

// How a kernel reads one of a node's inputs.
enum class Access : uint8_t {
  None,       // It gives a shape, or is a constant that the host deals with.
  Aligned,    // Element i for element i of the result.
  Once,       // Each element once.
  Arbitrary,  // Any element, any number of times.
  Memory,     // Through a pointer.
};
Access access_to(const ir::Node& node, int input);

struct Group {
  const ir::Node* head = nullptr;        // A node with a kernel template of its own, if there is one.
  std::vector<const ir::Node*> members;  // The rest, in order. All have as many elements as the head.
  ir::Values stored;

  const ir::Node& first() const { return head ? *head : *members[0]; }
};

class Fusion {
 public:
  // The first `state_count` results will replace the first parameters.
  Fusion(const ir::Graph& graph, size_t state_count);

  // In an order in which they can run.
  const std::vector<const Group*>& order() const { return order_; }

  bool is_inlined(const ir::Node& node) const { return facts_[node.id].is_inlined; }
  bool is_in(const ir::Node& node, const Group& group) const {
    return facts_[node.id].group >= 0 && &groups_[facts_[node.id].group] == &group;
  }

 private:
  struct Facts {
    // From the readers.
    int uses = 0;
    Access access = Access::None;    // The most demanding.
    const ir::Node* root = nullptr;  // The one node in which all the aligned readers end, if there is one.
    // From the operands.
    bool is_inlined = false;
    int group = -1;
    int latest = -1;         // The last group that it depends on.
    bool is_aligned = true;  // Whether element i needs only element i of that group's values.
    int cost = 0;            // Of inlining it.
  };

  void note_use(ir::Value value, Access access, const ir::Node* root);
  void place(const ir::Node& node);
  bool saves_memory(const ir::Node& node, int group) const;
  bool prefers_inlining(const ir::Node& node, bool can_join) const;
  void find_stored_and_order(const ir::Graph& graph, size_t state_count);

  std::vector<Facts> facts_;  // By node.
  std::vector<Group> groups_;
  std::vector<int> costs_;  // By group.
  std::vector<const Group*> order_;
};

}  // namespace thaw::cuda
