// Non-max suppression, alone and as the end of an SSD.

#include <cmath>

#include "frontends/tensorflow/ops/operands.h"
#include "frontends/tensorflow/single_ops.h"
#include "frontends/tflite/integers.h"

namespace thaw::tflite {
namespace {

using namespace ir;

Value float_scalar(float value) { return scalar(DType::F32, value); }

// Zero-padded (positions, scores, count).
Values suppress(const OpNode& node, const Values& operands) {
  return node.tensorflow("NonMaxSuppressionV5", operands,
                         {{"pad_to_max_output_size", tf::attribute::flag(true)}});
}

Values lower_suppression(const OpNode& node) {
  const Value sigma = node.has(5) ? node.as_scalar(5) : float_scalar(0), overlap = node.as_scalar(3);
  // There TensorFlow's op ignores the threshold, and LiteRT's does not.
  check(equal(sigma, 0.0) | (overlap >= 1),
        "soft suppression is not supported with an overlap threshold below 1");
  // LiteRT drops a box at the threshold itself, and TensorFlow only above it.
  const Values kept = suppress(node, {node[0], node[1], node.as_scalar(2),
                                      overlap * std::nextafter(1.0F, 0.0F), node.as_scalar(4), sigma});
  return node.has(5) ? kept : Values{kept[0], kept[2]};
}

// [anchors, 4] corners, from offsets to the anchors' centres and sizes.
Value decode_boxes(const OpNode& node) {
  const Value offsets = squeeze(tf::with_rank(real_input(node, 0), 3, "the boxes"), 0);
  const Value anchors = tf::with_rank(real_input(node, 2), 2, "the anchors");
  const auto pair = [](Value x, int first) { return slice_axis(x, 1, index(first), index(2)); };
  const auto scales = [&](const char* y, const char* x) {
    return constant(Tensor::vector<float>({node.real(y), node.real(x)}));
  };
  const Value centre = pair(offsets, 0) / scales("y_scale", "x_scale") * pair(anchors, 2) + pair(anchors, 0);
  const Value half = exp(pair(offsets, 2) / scales("h_scale", "w_scale")) * 0.5 * pair(anchors, 2);
  return concat({centre - half, centre + half}, 1);
}

struct Detections {
  Value boxes, classes, scores, count;
};

// The overlap and the score. Here a score that equals its threshold counts.
Values thresholds_of(const OpNode& node) {
  return {float_scalar(node.real("nms_iou_threshold")),
          float_scalar(std::nextafter(node.real("nms_score_threshold"), -INFINITY))};
}

// Each anchor competes with its best score, and gives its best few classes.
Detections detect_by_anchor(const OpNode& node, Value boxes, Value scores, int64_t limit,
                            int64_t per_anchor) {
  const Values thresholds = thresholds_of(node);
  const Values kept = suppress(
      node, {boxes, reduce(ReduceFn::Max, scores, {1}), scalar(DType::I32, static_cast<double>(limit)),
             thresholds[0], thresholds[1], float_scalar(0)});
  const Values best = emit(Sort{true}, {gather(scores, kept[0]), index(per_anchor)});
  const Value is_kept = expand_dims(iota(index(limit)) < cast(kept[2], DType::I64), 1);
  const Value corners = expand_dims(where(is_kept, gather(boxes, kept[0]), 0.0), 1);
  return {reshape(broadcast(corners, indices({limit, per_anchor, 4})), indices({-1, 4})),
          flatten(where(is_kept, cast(best[1], DType::F32), 0.0)), flatten(where(is_kept, best[0], 0.0)),
          kept[2]};
}

Detections detect_by_class(const OpNode& node, Value boxes, Value scores, int64_t limit) {
  constexpr int64_t kUsualPerClass = 100;
  const int64_t per_class = node.option("detections_per_class").integers.empty()
                                ? kUsualPerClass
                                : node.integer("detections_per_class");
  const Values thresholds = thresholds_of(node);
  const Values kept = node.tensorflow("CombinedNonMaxSuppression",
                                      {reshape(boxes, indices({1, -1, 1, 4})), expand_dims(scores, 0),
                                       index(per_class), index(limit), thresholds[0], thresholds[1]},
                                      {{"clip_boxes", tf::attribute::flag(false)}});
  return {squeeze(kept[0], 0), flatten(kept[2]), flatten(kept[1]), kept[3]};
}

Values lower_detection(const OpNode& node) {
  const int64_t limit = node.integer("max_detections"), classes = node.integer("num_classes"),
                per_anchor = node.integer("max_classes_per_detection");
  if (std::min({limit, classes, per_anchor}) < 1)
    fail("the numbers of detections and classes must be positive");
  const Value all_scores = squeeze(tf::with_rank(real_input(node, 1), 3, "the scores"), 0);
  const int64_t backgrounds = node.known_size(all_scores, 1) - classes;
  if (backgrounds != 0 && backgrounds != 1)
    fail("there are {} scores for {} classes", all_scores.dim(1), classes);
  const Value boxes = decode_boxes(node),
              scores = slice_axis(all_scores, 1, index(backgrounds), index(classes));
  const Detections found = node.flag("use_regular_nms")
                               ? detect_by_class(node, boxes, scores, limit)
                               : detect_by_anchor(node, boxes, scores, limit, std::min(per_anchor, classes));
  const auto padded = [&](Value rows) {
    const Value rest =
        make_shape({index(limit * per_anchor) - size_of(rows, 0), shape_of(rows, 1, rows.rank())});
    return expand_dims(concat({rows, zeros(DType::F32, rest)}, 0), 0);
  };
  return {padded(found.boxes), padded(found.classes), padded(found.scores),
          flatten(cast(found.count, DType::F32))};
}

constexpr OpEntry kDetectionOps[] = {
    {"NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", lower_suppression},
    {"TFLite_Detection_PostProcess", lower_detection, lower_detection},
};

}  // namespace

OpTable detection_ops() { return kDetectionOps; }

}  // namespace thaw::tflite
