#pragma once

// What a program takes for granted about the feeds of the calls that it serves.

#include "frontends/common/frontend.h"

namespace thaw::session {

using frontend::Specialization;

enum class FeedShapes : uint8_t {
  Declared,
  Computable,  // Any that the ops accept, even of another rank, as in TensorFlow's sessions.
};

// Whether the shape is one of those that the input declares.
bool fits(const TensorSpec& input, const Shape& shape);

class Assumptions {
 public:
  // Those of the lowest level. Throws if a feed is not what the model takes.
  Assumptions(const frontend::EntryPoint& entry_point, const NamedTensors& feeds, FeedShapes shapes);

  Specialization level() const { return level_; }

  // Whether the level calls for guesses at sizes that it leaves unknown.
  bool guesses() const;

  // Goes up one level, and returns whether a front end would see any difference.
  bool raise(const NamedTensors& feeds);

  bool hold_for(const NamedTensors& feeds) const;

  // One for each tensor, however many of its names are fed.
  std::vector<frontend::Feed> distinct_feeds() const;

  // The values of those that are parameters. Throws if two names for one tensor are given different ones.
  std::vector<Tensor> arguments_from(const NamedTensors& feeds) const;

 private:
  struct Feed : frontend::Feed {
    std::string twin;  // An earlier name for the same tensor, if there is one.
  };

  Specialization level_ = Specialization::Declared;
  std::vector<Feed> feeds_;  // Sorted by name.
};

}  // namespace thaw::session
