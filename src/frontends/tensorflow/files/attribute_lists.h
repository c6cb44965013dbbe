#pragma once

// An Attribute holds a single value as a list of one, but a file tells them apart, so a writer must too. The
// few lists of one are marked by a second attribute, with a name of the kind that TensorFlow keeps for hints.

#include "frontends/tensorflow/files/graph_def.h"

namespace thaw::tf {

inline constexpr const char* kListMark = "_is_list ";

inline void mark_as_list(Attributes& attributes, const std::string& key) { attributes[kListMark + key] = {}; }

inline size_t value_count(const Attribute& a) {
  return a.strings.size() + a.integers.size() + a.floats.size() + a.booleans.size() + a.types.size() +
         a.shapes.size() + a.tensors.size() + a.functions.size();
}

inline bool is_list(const Attributes& attributes, const std::string& key) {
  return value_count(attributes.at(key)) != 1 || attributes.contains(kListMark + key);
}

}  // namespace thaw::tf
