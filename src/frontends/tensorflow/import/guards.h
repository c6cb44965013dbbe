#pragma once

// When each vertex of a Switch/Merge graph is live.

#include <map>
#include <vector>

#include "frontends/tensorflow/import/subgraph.h"

namespace thaw::tf {

// The output that a Merge has beyond TensorFlow's two: whether any of its inputs was live.
inline constexpr int kMergeIsLive = 2;

// That a predicate has a value. Predicates are numbered so that one's source is guarded only by earlier ones.
struct Literal {
  int predicate;
  bool value;

  auto operator<=>(const Literal&) const = default;
};

// Literals that must all hold, in ascending order. A guard speaks only of the vertex's own frame.
using Guard = std::vector<Literal>;

class Guards {
 public:
  static constexpr int kNone = -1;

  explicit Guards(const Subgraph& graph);

  // When the vertex runs. For a Merge, that is whenever one of its inputs may be live.
  const Guard& of(int vertex) const { return guards_[vertex]; }

  // When an output is live.
  Guard of(Port port) const;

  // What a Switch tests. For a Merge whose inputs do not cover all cases, its own kMergeIsLive. Else kNone.
  int predicate_of(int vertex) const { return predicate_of_[vertex]; }

  int predicate_count() const { return static_cast<int>(sources_.size()); }
  Port source(int predicate) const { return sources_[predicate]; }

 private:
  void derive(int vertex);
  void derive_merge(int vertex);
  int number(Port source);

  const Subgraph& graph_;
  std::vector<Guard> guards_;
  std::vector<int> predicate_of_;
  std::vector<Port> sources_;
  std::map<Port, int> numbers_;
};

}  // namespace thaw::tf
