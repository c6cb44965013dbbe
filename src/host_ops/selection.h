#pragma once

// Choosing a model's answers from its scores: non-max suppression of boxes, and CTC for sequences.

#include <limits>

#include "host_ops/operands.h"

namespace thaw::host_ops {

// The best candidate is taken, the earlier of equals, and those that overlap it too much are dropped.
struct Suppression {
  int64_t limit = 0;
  float overlap_threshold = 0.5f;
  float score_threshold = std::numeric_limits<float>::lowest();
  float soft_sigma = 0;  // If positive, overlaps lower the scores instead.
  bool pad = false;      // With zeros, up to `limit`.
};

// (int32 positions, scores, int32 count) of the boxes[n, 4] that are kept. A box is two opposite corners.
Tensors suppress_boxes(const Tensor& boxes, const Tensor& scores, const Suppression& how);

// The same, from overlaps[n, n].
Tensors suppress_overlaps(const Tensor& overlaps, const Tensor& scores, const Suppression& how);

// Suppresses within each class of scores[batch, n, classes], where boxes are [batch, n, 1 or classes, 4], and
// keeps each image's `total` best: zero-padded (boxes, scores, classes, int32 counts).
Tensors suppress_by_class(const Tensor& boxes, const Tensor& scores, const Suppression& how, int64_t total,
                          bool clip);

// These decode logits[time, batch, classes] into sparse matrices of labels, each (indices, values, shape),
// followed by the scores[batch, paths].

// One path, scored by the negated sum of its logits. A negative `blank` counts from the end.
Tensors ctc_greedy(const Tensor& logits, const Tensor& lengths, int64_t blank, bool merge_repeated);

// Scored by their log probabilities. The last class is the blank.
Tensors ctc_beam_search(const Tensor& logits, const Tensor& lengths, int64_t beam_width, int64_t paths,
                        bool merge_repeated);

struct CtcLabels {
  Tensor indices, values;  // Of a sparse matrix, with a row for each sequence.
  bool collapses = false;  // Whether a run of one label counts as one.
};

// (the negated log probability of each sequence's labels, its gradient). The last class is the blank. A
// sequence with more labels than steps is an error, unless it `ignores_long`.
Tensors ctc_loss(const Tensor& logits, const Tensor& lengths, const CtcLabels& labels, bool merge_repeated,
                 bool ignores_long);

}  // namespace thaw::host_ops
