#pragma once

// tf.Example and tf.SequenceExample.

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace thaw::io {

// The values of any number of features, so that none needs memory of its own. Bytes stay in their examples.
struct FeatureValues {
  std::vector<std::string_view> bytes;
  std::vector<float> floats;
  std::vector<int64_t> integers;
};

struct Feature {
  enum class Kind : uint8_t { None, Bytes, Float, Int64 };

  Feature() = default;
  Feature(std::string_view message, FeatureValues& pool);

  Kind kind = Kind::None;  // Says which list is in use, even if it is empty.
  const FeatureValues* values = nullptr;
  int64_t first = 0, size = 0;
};

using FeatureVisitor = FunctionRef<void(std::string_view name, std::string_view message)>;

// In order. Of two with one name the last counts, so that examples can be merged by concatenation.
void for_each_feature(std::string_view example, FeatureVisitor visit);

// The same for a sequence example's context and its lists. Each step of a list is a feature in field 1.
void for_each_feature(std::string_view example, FeatureVisitor context, FeatureVisitor lists);

}  // namespace thaw::io
