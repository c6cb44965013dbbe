#include "io/example.h"

#include "base/error.h"
#include "io/wire.h"

namespace thaw::io {
namespace {

// Feature's fields 1 to 3 are in the order of Feature::Kind, and each holds its values in field 1.
Feature parse_feature(std::string_view message) {
  Feature feature;
  for (Fields list(message); list.next();) {
    if (list.number() > 3) continue;
    const auto kind = static_cast<Feature::Kind>(list.number());
    if (kind != feature.kind) feature = {.kind = kind};
    for (Fields value(list.bytes()); value.next();) {
      if (value.number() != 1) continue;
      if (kind == Feature::Kind::Bytes) feature.bytes.push_back(value.text());
      if (kind == Feature::Kind::Float) value.append_to(feature.floats);
      if (kind == Feature::Kind::Int64) value.append_to(feature.integers);
    }
  }
  return feature;
}

// The entries of the map that is the only field of the message in field `number`.
std::vector<MapEntry> entries_under(std::string_view message, int number) {
  std::vector<MapEntry> entries;
  for (std::string_view holder : repeated_field(message, number)) {
    for (std::string_view entry : repeated_field(holder, 1)) entries.emplace_back(entry);
  }
  return entries;
}

Features parse_features(std::string_view example) {
  Features features;
  for (const MapEntry& entry : entries_under(example, 1)) features[entry.key] = parse_feature(entry.value);
  return features;
}

}  // namespace

Features parse_example(std::string_view serialized) {
  try {
    return parse_features(serialized);
  } catch (const Error& error) {
    fail("{} is not a serialized tf.Example: {}", quote(serialized.substr(0, 40)), error.what());
  }
}

SequenceExample parse_sequence_example(std::string_view serialized) {
  try {
    SequenceExample example{.context = parse_features(serialized)};
    for (const MapEntry& entry : entries_under(serialized, 2)) {
      std::vector<Feature> steps;
      for (std::string_view step : repeated_field(entry.value, 1)) steps.push_back(parse_feature(step));
      example.feature_lists[entry.key] = std::move(steps);
    }
    return example;
  } catch (const Error& error) {
    fail("{} is not a serialized tf.SequenceExample: {}", quote(serialized.substr(0, 40)), error.what());
  }
}

}  // namespace thaw::io
