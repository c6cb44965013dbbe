#pragma once

// tf.Example and tf.SequenceExample.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace thaw::io {

struct Feature {
  enum class Kind { None, Bytes, Float, Int64 };

  Kind kind = Kind::None;  // Says which list is in use, even if it is empty.
  std::vector<std::string> bytes;
  std::vector<float> floats;
  std::vector<int64_t> integers;
};

using Features = std::map<std::string, Feature, std::less<>>;

struct SequenceExample {
  Features context;
  std::map<std::string, std::vector<Feature>, std::less<>> feature_lists;
};

// Of two features with one name the last counts, so that examples can be merged by concatenation.
Features parse_example(std::string_view serialized);
SequenceExample parse_sequence_example(std::string_view serialized);

}  // namespace thaw::io
