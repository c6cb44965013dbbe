import tensorflow as tf
from differential import agrees, refuses

ops = tf.raw_ops


@agrees
def test_non_max_suppression(d):
    """Pitfall 19: of equal scores the lower index comes first. On a grid, overlaps tie too."""
    count = d.cycle(30, 30, 1, 50, 8, 0)
    tied = d.round % 2 == 1
    boxes = d.integers([count, 4], tf.float32, 0, 4) if tied else d.floats([count, 4])
    scores = d.integers([count], tf.float32, -1, 3) if tied else d.floats([count])
    common = {"scores": scores, "max_output_size": d.input(d.choice(0, 5, 12, 60), tf.int32)}
    threshold, least = d.choice(0.0, 0.25, 0.5, 1.0), d.choice(0.0, -float("inf"), 0.3)
    yield ops.NonMaxSuppressionWithOverlaps(
        overlaps=d.floats([count, count]), overlap_threshold=1.0, score_threshold=least, **common
    )
    common |= {"boxes": boxes, "iou_threshold": threshold}
    yield ops.NonMaxSuppression(**common), ops.NonMaxSuppressionV2(**common)
    common["score_threshold"] = least
    yield (
        ops.NonMaxSuppressionV3(**common),
        ops.NonMaxSuppressionV4(pad_to_max_output_size=d.flag(), **common),
    )
    for sigma in (0.0, 0.4):
        yield ops.NonMaxSuppressionV5(soft_nms_sigma=sigma, pad_to_max_output_size=d.flag(), **common)


@agrees
def test_combined_non_max_suppression(d):
    count = d.cycle(20, 3, 40)
    yield ops.CombinedNonMaxSuppression(
        boxes=d.floats([2, count, d.cycle(1, 3), 4], low=-0.2, high=1.2),
        scores=d.floats([2, count, 3], low=0, high=1),
        max_output_size_per_class=d.choice(2, 6),
        max_total_size=d.choice(4, 15),
        iou_threshold=0.3,
        score_threshold=d.choice(0.0, 0.6),
        pad_per_class=d.flag(),
        clip_boxes=d.flag(),
    )


@agrees(rounds=12)
def test_ctc(d):
    logits = d.floats([12, 4, 5], d.cycle(tf.float32, tf.float64), -3, 3)
    yield ops.CTCGreedyDecoder(
        inputs=logits,
        sequence_length=d.integers([4], low=0, high=12),
        merge_repeated=d.flag(),
        blank_index=d.choice(-1, 0, 2),
    )
    width = d.cycle(1, 3, 8, 100)
    yield ops.CTCBeamSearchDecoder(
        inputs=logits,
        sequence_length=d.integers([4], low=1, high=12),
        beam_width=width,
        top_paths=min(width, 3),
        merge_repeated=d.flag(),
    )


@refuses
def test_bad_selections(d):
    for boxes, scores, threshold in (([3, 4], [2], 0.5), ([3, 3], [3], 0.5), ([3, 4], [3], 1.5)):
        yield ops.NonMaxSuppressionV2(
            boxes=d.floats(boxes), scores=d.floats(scores), max_output_size=2, iou_threshold=threshold
        )
    logits = d.floats([3, 1, 4])
    yield ops.CTCGreedyDecoder(inputs=logits, sequence_length=[4])[0]
    yield ops.CTCBeamSearchDecoder(inputs=logits, sequence_length=[3], beam_width=1, top_paths=2)[3]


@agrees(rounds=8)
def test_ctc_loss(d):
    labels = tf.ragged.constant(
        [d.rng.integers(0, 3, d.integer(1, 5)) for _ in range(4)], tf.int32
    ).to_sparse()
    results = ops.CTCLoss(
        inputs=d.floats([9, 4, 4], d.cycle(tf.float32, tf.float32, tf.float64)),
        labels_indices=labels.indices,
        labels_values=labels.values,
        sequence_length=d.input([9, d.integer(0, 4), 5, 7], tf.int32),
        preprocess_collapse_repeated=d.cycle(False, True),
        ctc_merge_repeated=d.cycle(True, True, False, False),
        ignore_longer_outputs_than_inputs=True,
    )
    yield [tf.cast(result, tf.float32) for result in results]  # TensorFlow sums paths in float32 anyway.
