#pragma once

// Why a value cannot be computed. An obstacle travels along the edges in the value's place, so that one
// import finds every obstacle on the way to the fetches, and none that leads only into a dead branch.

#include <optional>
#include <string>
#include <vector>

#include "frontends/common/names.h"
#include "frontends/tensorflow/files/graph_def.h"
#include "thaw/error.h"

namespace thaw::tf {

struct Cause {
  enum class Kind : uint8_t {
    UnknownOp,
    MissingFeed,
    Failure,
  };

  Kind kind;
  const NodeDef* node;
  std::optional<Error> error;  // Of a Failure.
};

// A set of causes, which Obstacles holds.
struct Obstacle {
  int id = -1;

  explicit operator bool() const { return id >= 0; }
  bool operator==(const Obstacle&) const = default;
};

class Obstacles {
 public:
  Obstacle add(Cause cause);
  Obstacle add(const Error& error, const NodeDef& node, const std::string& input_types = {});

  // Either may be empty.
  Obstacle combine(Obstacle a, Obstacle b);

  // If TensorFlow too would fail here, and nothing else is in the way, the first such error. Otherwise null.
  const Error* bad_input(Obstacle obstacle) const;

  // In the order in which they were met, and one for each node.
  std::vector<Cause> causes(Obstacle obstacle) const;

 private:
  struct Entry {
    std::optional<Cause> cause;
    Obstacle parts[2];
    Obstacle bad_input;
  };

  std::vector<Entry> entries_;
};

// What users call some tensors, by the tensors' own names.
using Aliases = std::map<std::string, std::string>;

// One message for what stands between the feeds and `target`. There must be a cause.
Error explain(const std::vector<Cause>& causes, const std::string& target, const Aliases& aliases = {});

using frontend::describe_places;

}  // namespace thaw::tf
