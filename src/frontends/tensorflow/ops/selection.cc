// Non-max suppression, and CTC.

#include "host_ops/selection.h"

#include "frontends/tensorflow/ops/host_op.h"

namespace thaw::tf {
namespace {

using namespace ir;

// From (limit, overlap threshold[, score threshold[, sigma]]).
host_ops::Suppression suppression_from(Arguments settings, bool pad) {
  const auto real = [&](size_t i, std::string_view what) {
    return static_cast<float>(host_ops::real_of(settings[i], what));
  };
  host_ops::Suppression how = {.limit = host_ops::integer_of(settings[0], "the number of boxes to keep"),
                               .overlap_threshold = real(1, "the overlap threshold"),
                               .pad = pad};
  if (settings.size() > 2) how.score_threshold = real(2, "the score threshold");
  if (settings.size() > 3) how.soft_sigma = real(3, "sigma");
  return how;
}

// Each version appends an input or an output to the one before.
Values lower_suppression(const OpNode& node) {
  Values operands = node.inputs();
  if (node.op() == "NonMaxSuppression")
    operands.push_back(scalar(DType::F32, node.real("iou_threshold", 0.5f)));
  if (operands.size() < 4) fail("there are too few inputs");
  const bool pad = node.flag("pad_to_max_output_size", false);
  const Size count = pad ? Size(node[2]) : kUnknown;
  const bool has_overlaps = node.op().ends_with("Overlaps");
  const auto suppress = has_overlaps ? host_ops::suppress_overlaps : host_ops::suppress_boxes;
  const Values kept =
      host_values(has_overlaps ? HostId("suppress_overlaps")
                  : pad        ? HostFn::PaddedSuppression
                               : HostFn::NonMaxSuppression,
                  operands, {{DType::I32, {count}}, {node[1].dtype(), {count}}, {DType::I32}},
                  [=](Arguments in) { return suppress(in[0], in[1], suppression_from(in.subspan(2), pad)); });
  if (node.op().ends_with("V5")) return kept;
  return node.op().ends_with("V4") ? Values{kept[0], kept[2]} : Values{kept[0]};
}

Values lower_combined_suppression(const OpNode& node) {
  const Value scores = with_rank(node[1], 3, "the scores");
  Value total = as_index(node[3]);
  if (node.flag("pad_per_class", false)) total = minimum(total, as_index(node[2]) * size_of(scores, 2));
  const Size batch(scores, 0);
  const Size count(total);
  const std::vector<Result> results = {{DType::F32, {batch, count, 4}},
                                       {DType::F32, {batch, count}},
                                       {DType::F32, {batch, count}},
                                       {DType::I32, {batch}}};
  const Value clip = scalar(DType::Bool, node.flag("clip_boxes", true));
  return host_values(HostFn::SuppressByClass, {node[0], scores, total, node[2], node[4], node[5], clip},
                     results, [](Arguments in) {
                       return host_ops::suppress_by_class(in[0], in[1],
                                                          suppression_from(in.subspan(3, 3), false),
                                                          in[2].item<int64_t>(), in[6].item<bool>());
                     });
}

Values lower_ctc(const OpNode& node) {
  const bool is_greedy = node.op() == "CTCGreedyDecoder";
  const int64_t paths = is_greedy ? 1 : output_count(node, "top_paths", 1);
  const int64_t width = is_greedy ? 1 : node.integer("beam_width");
  const int64_t blank = node.integer("blank_index", -1);
  const bool merge = node.flag("merge_repeated", !is_greedy);
  std::vector<Result> results;
  for (int64_t path = 0; path < paths; ++path) {
    for (const Result& part : sparse_results(DType::I64, 2)) results.push_back(part);
  }
  results.push_back({node[0].dtype(), {{with_rank(node[0], 3, "the logits"), 1}, paths}});
  const Values decoded =
      host_values(is_greedy ? HostId(HostFn::GreedyCtc) : "ctc_beam_search",
                  {node[0], node[1], index(blank), scalar(DType::Bool, merge)}, results, [=](Arguments in) {
                    return is_greedy ? host_ops::ctc_greedy(in[0], in[1], blank, merge)
                                     : host_ops::ctc_beam_search(in[0], in[1], width, paths, merge);
                  });
  Values outputs = decoded;
  for (int64_t i = 0; i < 3 * paths; ++i) outputs[i % 3 * paths + i / 3] = decoded[i];
  return outputs;
}

Values lower_ctc_loss(const OpNode& node) {
  const Value logits = with_rank(node[0], 3, "the logits");
  const bool collapses = node.flag("preprocess_collapse_repeated", false);
  const bool merges = node.flag("ctc_merge_repeated", true);
  const bool ignores_long = node.flag("ignore_longer_outputs_than_inputs", false);
  return host_values(
      "ctc_loss", node.inputs(0, 4), {{logits.dtype(), {{logits, 1}}}, shaped_like(logits.dtype(), logits)},
      [=](Arguments in) {
        return host_ops::ctc_loss(in[0], in[3], {in[1], in[2], collapses}, merges, ignores_long);
      });
}

constexpr OpEntry kOps[] = {
    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionWithOverlaps",
     lower_suppression},
    {"NonMaxSuppressionV4", lower_suppression, "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", lower_suppression, "selected_indices selected_scores valid_outputs"},
    {"CombinedNonMaxSuppression", lower_combined_suppression,
     "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"CTCLoss", lower_ctc_loss, "loss gradient"},
    {"CTCGreedyDecoder", lower_ctc, "decoded_indices decoded_values decoded_shape log_probability"},
    {"CTCBeamSearchDecoder", lower_ctc,
     "decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths log_probability"},
};

}  // namespace

OpTable selection_ops() { return kOps; }

}  // namespace thaw::tf
