#pragma once

// What a host op that parses tf.Examples looks for in them.

#include "ir/graph.h"

namespace thaw::ir {

// A host op has this as its `infer`. The features with a fixed count that lead the list give its first
// results, one each.
struct ExampleParser {
  struct Feature {
    std::string key;
    DType dtype;
    int64_t count;  // Of values in each example, or kUnknown.
    bool is_required;
  };

  std::vector<Type> operator()(std::span<const Type> operands) const { return infer(operands); }

  decltype(Host::infer) infer;
  std::vector<Feature> features;
  size_t operand;  // That holds the examples. Those before it are defaults.
};

// Null for any other node.
inline const ExampleParser* example_parser_of(const Node& node) {
  const auto* host = node.op.get_if<Host>();
  return host ? host->infer.target<ExampleParser>() : nullptr;
}

}  // namespace thaw::ir
