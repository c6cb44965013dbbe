#pragma once

// The part of a TensorFlow graph that some fetches need, with numbers in place of names.

#include <span>
#include <vector>

#include "frontends/tensorflow/import/node_index.h"

namespace thaw::tf {

// One output of one vertex.
struct Port {
  int vertex = -1;
  int output = 0;

  auto operator<=>(const Port&) const = default;
};

struct Vertex {
  enum class Role : uint8_t {
    Op,
    Source,  // Is given its value: a feed, an argument, or what enters or goes round a loop.
    Switch,
    Merge,
    Enter,  // These two exist only until recover_loops() has run.
    Exit,
    Loop,  // Stands for a whole frame. It takes what its Enters took, and gives what its Exits gave.
  };

  const NodeDef* node = nullptr;
  Role role = Role::Op;
  std::vector<Port> inputs;  // Control inputs come last.
  Port back_edge;            // Of a Merge: its NextIteration, which is not among the inputs.
  int frame = -1;            // Of a Loop.
};

// A TF1 while loop.
struct Frame {
  std::vector<int> members;  // Its own vertices but the Sources, with one for each loop inside it.
  std::vector<int> enters;   // In the order of the Loop vertex's inputs.
  std::vector<int> merges;   // One for each loop variable. Its one input is the initial value.
  std::vector<Port> exits;   // In the order of the Loop vertex's outputs.
};

struct Subgraph {
  std::vector<Vertex> vertices;  // The feeds come first.
  std::vector<Port> results;
  std::vector<int> members;  // The vertices that are outside all loops, but the Sources.
  std::vector<Frame> frames;
};

// Walks back from the fetches, stopping at fed tensors. Every vertex comes after its inputs.
Subgraph prune(const NodeIndex& index, std::span<const Endpoint> feeds, std::span<const Endpoint> fetches);

// Finds the frames from the edges and puts a Loop vertex in the place of each, so that no cycle remains.
void recover_loops(Subgraph& graph);

}  // namespace thaw::tf
