#pragma once

// Kinds of model that only borrow TensorFlow's file format, and are known by their ops.

#include <string>
#include <string_view>

namespace thaw::tf {

// A line to append to the message that refuses `op`, or nothing.
inline std::string describe_foreign_model(std::string_view op) {
  const auto line = [](const std::string& kind) { return "\nthis is " + kind + ", which Thaw does not run"; };
  if (op == "XlaCallModule") return line("a JAX export");
  if (op.starts_with("SimpleML")) return line("a TensorFlow Decision Forests model");
  // tf.Transform bucketizes with this op, in models of any kind.
  if (op.starts_with("BoostedTrees") && op != "BoostedTreesBucketize") return line("a BoostedTrees model");
  return "";
}

}  // namespace thaw::tf
