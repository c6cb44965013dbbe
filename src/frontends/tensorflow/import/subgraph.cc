#include "frontends/tensorflow/import/subgraph.h"

#include <map>

#include "base/error.h"
#include "base/limits.h"

namespace thaw::tf {
namespace {

using Role = Vertex::Role;

Role role_of(const NodeDef& node) {
  if (has_op(node, "Switch RefSwitch")) return Role::Switch;
  if (has_op(node, "Merge RefMerge")) return Role::Merge;
  if (has_op(node, "Enter RefEnter")) return Role::Enter;
  if (has_op(node, "Exit RefExit")) return Role::Exit;
  return Role::Op;
}

class Pruner {
 public:
  Pruner(const NodeIndex& index, std::span<const Endpoint> feeds) : index_(index) {
    for (const Endpoint& feed : feeds) {
      const int vertex = static_cast<int>(graph_.vertices.size());
      graph_.vertices.push_back({feed.node, Role::Source});
      rerouted_[feed] = {vertex, 0};
      // As in TensorFlow, any other fed node still runs if a control edge asks for it.
      if (is_placeholder(*feed.node) || feed.node->op == "_Arg")
        rerouted_[{feed.node, kControl}] = {vertex, kControl};
    }
  }

  Subgraph prune(std::span<const Endpoint> fetches) && {
    for (const Endpoint& fetch : fetches) graph_.results.push_back(reach(fetch));
    for (size_t i = 0; i < back_edges_.size(); ++i) {
      const auto [merge, next] = back_edges_[i];
      const Port port = reach(next);
      Port& back_edge = graph_.vertices[vertex_of_.at(merge)].back_edge;
      if (back_edge.vertex >= 0) unsupported("{} merges two NextIteration nodes", quote(merge->name));
      back_edge = port;
    }
    return std::move(graph_);
  }

 private:
  static constexpr int kOpen = -1;

  struct Visit {
    Vertex vertex;
    size_t next_input = 0;
  };

  // Depth first, on a stack of our own: chains of 100,000 nodes occur.
  Port reach(Endpoint root) {
    if (!known(root)) open(*root.node);
    while (!stack_.empty()) {
      Visit& visit = stack_.back();
      const NodeDef& node = *visit.vertex.node;
      if (visit.next_input == node.inputs.size()) {
        close();
        continue;
      }
      const std::string& name = node.inputs[visit.next_input];
      const Endpoint input = index_.resolve(name);
      if (!input.node) fail("{} reads {}, which is not in the graph", quote(node.name), quote(name));
      if (visit.vertex.role == Role::Merge && input.output != kControl &&
          has_op(*input.node, "NextIteration RefNextIteration")) {
        back_edges_.emplace_back(&node, input);
        ++visit.next_input;
      } else if (const auto port = known(input)) {
        visit.vertex.inputs.push_back(*port);
        ++visit.next_input;
      } else {
        open(*input.node);
      }
    }
    return *known(root);
  }

  std::optional<Port> known(Endpoint endpoint) const {
    if (const auto port = rerouted_.find(endpoint); port != rerouted_.end()) return port->second;
    const auto found = vertex_of_.find(endpoint.node);
    if (found == vertex_of_.end()) return {};
    if (found->second == kOpen) fail("the graph has a cycle through {}", quote(endpoint.node->name));
    return Port{found->second, endpoint.output};
  }

  void open(const NodeDef& node) {
    vertex_of_[&node] = kOpen;
    stack_.push_back({{&node, role_of(node)}});
  }

  void close() {
    Vertex vertex = std::move(stack_.back().vertex);
    stack_.pop_back();
    const auto controls = std::stable_partition(vertex.inputs.begin(), vertex.inputs.end(),
                                                [](Port port) { return port.output != kControl; });
    const auto count = controls - vertex.inputs.begin();
    const bool is_well_formed = vertex.role == Role::Op       ? true
                                : vertex.role == Role::Switch ? count == 2
                                : vertex.role == Role::Merge  ? count >= 1
                                                              : count == 1;
    if (!is_well_formed) fail("{} is a {} with {} inputs", quote(vertex.node->name), vertex.node->op, count);
    vertex_of_[vertex.node] = static_cast<int>(graph_.vertices.size());
    if (vertex.node->op == "_SwitchN" && count == 2) return add_chain_of_switches(std::move(vertex));
    graph_.vertices.push_back(std::move(vertex));
  }

  // Freezing turns Case into _SwitchN. Here that becomes one Switch for each output but the last, and a
  // vertex that compares the index with each position, which the _SwitchN nodes of one Case share.
  void add_chain_of_switches(Vertex vertex) {
    const NodeDef* node = vertex.node;
    const int count = index_.output_count(*node);
    if (count > kMaxNesting) unsupported("{} has more than {} branches", quote(node->name), kMaxNesting);
    const auto next_vertex = [&] { return static_cast<int>(graph_.vertices.size()); };
    if (count < 2) return graph_.vertices.push_back(std::move(vertex));

    const auto [tests, is_new] = index_tests_.emplace(std::pair(vertex.inputs[1], count), next_vertex());
    if (is_new) graph_.vertices.push_back({node, Role::Op, {vertex.inputs[1]}});
    vertex_of_[node] = next_vertex();
    vertex.role = Role::Switch;
    for (int output = 0; output < count - 1; ++output) {
      vertex.inputs[1] = {tests->second, output};
      rerouted_.emplace(Endpoint{node, output}, Port{next_vertex(), 1});
      const Port rest{next_vertex(), 0};
      graph_.vertices.push_back(vertex);
      vertex.inputs[0] = rest;
    }
    rerouted_.emplace(Endpoint{node, count - 1}, vertex.inputs[0]);
  }

  const NodeIndex& index_;
  Subgraph graph_;
  std::map<Endpoint, Port> rerouted_;  // Fed tensors, and the outputs of _SwitchN.
  std::map<std::pair<Port, int>, int> index_tests_;
  std::unordered_map<const NodeDef*, int> vertex_of_;
  std::vector<Visit> stack_;
  std::vector<std::pair<const NodeDef*, Endpoint>> back_edges_;
};

// Assigns vertices to frames. Every Enter opens a frame of its own, and frames that meet at a node are one.
class FrameFinder {
 public:
  static constexpr int kOutside = 0;

  explicit FrameFinder(const Subgraph& graph) : graph_(graph) {
    for (const Vertex& vertex : graph.vertices) {
      int frame = vertex.inputs.empty() ? kOutside : frame_after(vertex.inputs[0].vertex);
      for (const Port input : vertex.inputs) unite(frame, frame_after(input.vertex), vertex);
      if (vertex.role == Role::Enter) {
        sets_.push_back({static_cast<int>(sets_.size()), frame});
        frame = sets_.back().leader;
      }
      if (vertex.role == Role::Exit && frame == kOutside) fail("{} exits no loop", quote(vertex.node->name));
      frames_.push_back(frame);
    }
    for (int v = 0; v < graph.vertices.size(); ++v) {
      const Vertex& vertex = graph.vertices[v];
      if (vertex.back_edge.vertex < 0) continue;
      if (frames_[v] == kOutside) fail("the graph has a cycle through {}", quote(vertex.node->name));
      unite(frames_[v], frame_after(vertex.back_edge.vertex), vertex);
    }
  }

  int frame_of(int vertex) { return leader_of(frames_[vertex]); }
  int parent_of(int frame) { return leader_of(sets_[frame].parent); }

  // The frame that the vertex's outputs are in.
  int frame_after(int vertex) {
    return graph_.vertices[vertex].role == Role::Exit ? parent_of(frame_of(vertex)) : frame_of(vertex);
  }

 private:
  struct Set {
    int leader;
    int parent;
  };

  int leader_of(int frame) {
    while (sets_[frame].leader != frame) frame = sets_[frame].leader = sets_[sets_[frame].leader].leader;
    return frame;
  }

  void unite(int a, int b, const Vertex& meeting) {
    for (a = leader_of(a), b = leader_of(b); a != b; a = parent_of(a), b = parent_of(b)) {
      if (a == kOutside || b == kOutside) {
        fail("{} has inputs from inside and outside a while loop\na tensor inside a loop cannot be fed",
             quote(meeting.node->name));
      }
      sets_[std::max(a, b)].leader = std::min(a, b);
    }
  }

  const Subgraph& graph_;
  std::vector<Set> sets_ = {{kOutside, kOutside}};
  std::vector<int> frames_;
};

}  // namespace

Subgraph prune(const NodeIndex& index, std::span<const Endpoint> feeds, std::span<const Endpoint> fetches) {
  return Pruner(index, feeds).prune(fetches);
}

void recover_loops(Subgraph& graph) {
  FrameFinder finder(graph);
  for (const Port result : graph.results) {
    if (finder.frame_after(result.vertex) != FrameFinder::kOutside) {
      fail("{} is inside a while loop, where it has no single value\nfetch one of the loop's results",
           quote(graph.vertices[result.vertex].node->name));
    }
  }

  const int count = static_cast<int>(graph.vertices.size());
  std::map<int, int> loop_of;  // From a frame to its Loop vertex.
  const auto frame_numbered = [&](int frame) -> Frame& {
    return graph.frames[graph.vertices[loop_of.at(frame)].frame];
  };
  const auto members_of = [&](int frame) -> std::vector<int>& {
    return frame == FrameFinder::kOutside ? graph.members : frame_numbered(frame).members;
  };
  std::map<int, Port> exits;  // From an Exit to the output of its loop.
  for (int v = 0; v < count; ++v) {
    const int frame = finder.frame_of(v);
    if (frame != FrameFinder::kOutside && loop_of.emplace(frame, graph.vertices.size()).second) {
      members_of(finder.parent_of(frame)).push_back(loop_of[frame]);
      graph.vertices.push_back(
          {graph.vertices[v].node, Role::Loop, {}, {}, static_cast<int>(graph.frames.size())});
      graph.frames.emplace_back();
    }
    Vertex& vertex = graph.vertices[v];
    if (vertex.role == Role::Enter) {
      std::vector<Port>& inputs = graph.vertices[loop_of[frame]].inputs;
      inputs.insert(inputs.end(), vertex.inputs.begin(), vertex.inputs.end());
      frame_numbered(frame).enters.push_back(v);
      vertex.inputs.clear();
    } else if (vertex.back_edge.vertex >= 0) {
      const bool has_one_start = vertex.inputs.size() == 1 || vertex.inputs[1].output == kControl;
      if (!has_one_start || graph.vertices[vertex.inputs[0].vertex].role != Role::Enter) {
        unsupported("{} does not merge one Enter with one NextIteration", quote(vertex.node->name));
      }
      frame_numbered(frame).merges.push_back(v);
    } else if (vertex.role != Role::Source) {
      members_of(frame).push_back(v);
    }
    if (vertex.role == Role::Exit) {
      std::vector<Port>& outputs = frame_numbered(frame).exits;
      exits[v] = {loop_of[frame], static_cast<int>(outputs.size())};
      outputs.push_back({v, 0});
    }
  }

  const auto redirect = [&](Port& port) {
    const auto exit = exits.find(port.vertex);
    if (exit == exits.end()) return;
    if (port.output > 0) fail("{} has only one output", quote(graph.vertices[port.vertex].node->name));
    port = {exit->second.vertex, port.output == kControl ? kControl : exit->second.output};
  };
  for (Vertex& vertex : graph.vertices) {
    for (Port& input : vertex.inputs) redirect(input);
    if (vertex.role == Role::Loop) {
      std::stable_partition(vertex.inputs.begin(), vertex.inputs.end(),
                            [](Port port) { return port.output != kControl; });
    }
    if (vertex.role == Role::Enter || vertex.back_edge.vertex >= 0) vertex.role = Role::Source;
    if (vertex.role == Role::Exit) vertex.role = Role::Op;
  }
  for (Port& result : graph.results) redirect(result);
}

}  // namespace thaw::tf
