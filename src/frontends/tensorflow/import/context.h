#pragma once

// The state of one import, and what the lowerings of calls, control flow and variables see of it.

#include <set>
#include <utility>

#include "frontends/tensorflow/import/item.h"
#include "frontends/tensorflow/import/library.h"
#include "frontends/tensorflow/import/storage.h"

namespace thaw::tf {

enum class Mode : uint8_t {
  Load,     // Restoring and initialising.
  Run,      // Variables that no graph writes are constants.
  Analyse,  // The graph will never run, so no stored value is read.
};

// Ends the import at once, where an Error would become an obstacle and let it go on.
struct Fatal {
  Error error;
};

class RandomPositions;  // ops/random.h

struct Context {
  Library& library;
  Mode mode;
  bool can_learn_feed_shapes = false;  // Whether NeedsStatic would bring an import that knows more of them.
  bool knows_every_feed = false;       // Then a loop is unrolled if its body needs to know more.
  bool is_for_training = false;
  bool is_for_export = false;

  Obstacles obstacles;
  // While this is set, nodes are only searched for more obstacles.
  Obstacle ambient;

  std::map<CellId, Value> cells;
  int cell_count = 0;
  // What each branch or loop has been seen to write. Finding it out anew in each trace of what encloses it
  // would take time exponential in the depth.
  std::map<const NodeDef*, std::vector<CellId>> cells_written_at;

  std::vector<const FunctionDef*> calls;
  // The nodes that made those calls, as a prefix for names. TensorFlow inlines each, with its own random
  // streams.
  std::string call_site;
  std::shared_ptr<RandomPositions> random_positions;  // Set in the functions of a dataset that is being read.
  int depth = 0;
  int64_t lowered_count = 0;

  std::unordered_set<const NodeDef*> nodes;  // Those that were reached and are not dead.
  std::set<const ModelVariable*> variables;  // Those that are read.
  std::vector<std::pair<std::shared_ptr<Resource>, Obstacle>>
      unreached_resources;  // Inputs of blocked nodes.
  bool writes_variables = false;
  bool outdates_programs = false;  // What earlier imports, and this one so far, assumed is no longer true.

  std::map<const std::byte*, Value> weights;  // The parameters that stand for stored tensors.

  // The value of a constant, or of a variable that nothing writes.
  Value stored(const Tensor& tensor) const {
    const auto found = weights.find(tensor.bytes());
    // An empty tensor in a mapped file starts where the next does.
    return found == weights.end() || tensor.size() == 0 ? ir::constant(tensor) : found->second;
  }

  // Whether NeedsStatic would make a loop be unrolled.
  bool can_unroll() const { return knows_every_feed && can_learn_feed_shapes; }

  // Replaces a reference by its current value.
  Item dereference(const Item& item);

  Obstacle obstacle_in(const Items& items);
};

// Gives a variable another value until the end of the block.
template <class T>
class Override {
 public:
  Override(T& variable, T value)
      : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  ~Override() { variable_ = std::move(previous_); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T previous_;
};

// One node's surroundings.
class Scope {
 public:
  Context& context;
  const NodeDef& node;
  Items inputs;
  std::span<const int> used_outputs;
  const Subgraph* graph = nullptr;  // That has the node,
  int vertex = -1;                  // as this.

  // A lowering sets these, and returns no Values, if its outputs are not plain tensors.
  Items outputs;
  Obstacle obstacle;  // Of its effects, and therefore of every output.

  const Item& input(int position) const;

  // The variable, or other storage, that an input names.
  std::shared_ptr<Storage> storage(int position) const;
};

}  // namespace thaw::tf
