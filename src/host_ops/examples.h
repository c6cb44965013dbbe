#pragma once

// Batches of serialised tf.Example and tf.SequenceExample, as tensors. The batch is a vector, or else a
// scalar, and then the results have no batch axis.

#include "host_ops/operands.h"

namespace thaw::host_ops {

struct FeatureRequest {
  enum class Layout {
    Dense,   // (values). For a feature list, (values padded along the steps, each example's number of steps).
    Sparse,  // (indices, values, shape).
    Ragged,  // (values, row splits). For a feature list, (values, splits of examples, splits of steps).
  };

  std::string key;
  Layout layout = Layout::Dense;
  DType dtype = DType::F32;
  Shape shape;      // Of a dense feature. With an unknown first size, examples are padded to the longest.
  Tensor fallback;  // For a dense feature that is missing, or its padding. Empty if there is none.
  bool may_be_missing = false;  // Of a dense feature list.
};

// For each request, the tensors of its layout. Row splits are int64.
std::vector<Tensors> parse_examples(const Tensor& serialized, std::span<const FeatureRequest> features);

// Those of the context, followed by those of the feature lists.
std::vector<Tensors> parse_sequence_examples(const Tensor& serialized,
                                             std::span<const FeatureRequest> context,
                                             std::span<const FeatureRequest> lists);

}  // namespace thaw::host_ops
