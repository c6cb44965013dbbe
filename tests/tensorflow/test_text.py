"""TF Text's ops, through the classes that models use."""

import struct
import unicodedata

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text as text
from differential import agrees, run_thaw
from payloads import binary, row_splits
from serving import assert_serves

SENTENCES = [
    "Thaw runs THAWED models, unthawed too!",
    "",
    "  Ｃafé  naïve\tİstanbul ǅ ﬁne ß\u00ad\u0345\u0301 ",
    "模型。runs模型 한국어 мир 😀 a\u00a0b\u3000c",
    "##s # ## ###s $5.00 (run)s",
    "thaw" * 9,
]
PIECES = [
    *["[UNK]", "thaw", "##thaw", "##ed", "un", "run", "##s", "model", "too", ",", "!", "cafe", "##ne", "fi"],
    *["模", "型", "#", "###", "a", "b", "##b", "##.", "5", "(", ")", "na", "##ï", "##ve"],
]

# Unicode has not changed its mind about these since the version that Debian 12's library knows.
CHARACTERS = [code for code in range(0x110000) if unicodedata.category(chr(code)) not in ("Cn", "Cs", "Co")]


def sentences(d, broken=False):
    chosen = [sentence.encode() for sentence in SENTENCES]
    for _ in range(20):
        words = d.rng.choice([*PIECES, *" ".join(SENTENCES).split(" "), " ", " "], d.integer(1, 6))
        chosen.append("".join(words).encode())
    return binary(d, chosen + [b"A\xff\xcc\x81 \xe2\x82b \x00\xc3"] * broken)


def parts(*ragged):
    return [[one.flat_values, *one.nested_row_splits] for one in ragged]


def table_of(pieces):
    initializer = tf.lookup.KeyValueTensorInitializer(pieces, tf.range(len(pieces), dtype=tf.int64))
    return tf.lookup.StaticVocabularyTable(initializer, 1)


@agrees(rounds=1, forms=["unknown"])
def test_normal_forms(d):
    for x in sentences(d, broken=True), binary(d, [("a" + chr(code)).encode() for code in CHARACTERS]):
        results = [text.normalize_utf8(x, form) for form in ("NFC", "nfd", "NFKC", "NFKD")]
        yield [tf.io.encode_base64(result) for result in [*results, text.case_fold_utf8(x)]]


@agrees(rounds=1)
def test_scripts(d):
    yield tf.strings.unicode_script(d.input([-1, 0x378, 0xD800, 0x110000, *CHARACTERS], tf.int32))


@agrees(rounds=2)
def test_splitting(d):
    x = sentences(d)
    yield parts(*text.regex_split_with_offsets(x, r"\s|\p{P}|(ed)", d.cycle(r"\p{P}", "")))
    yield parts(*text.WhitespaceTokenizer().tokenize_with_offsets(x))
    yield parts(*text.UnicodeScriptTokenizer(keep_whitespace=d.cycle(False, True)).tokenize_with_offsets(x))


@agrees(rounds=4, forms=["unknown"])
def test_fast_wordpiece(d):
    tokenizer = text.FastWordpieceTokenizer(
        PIECES,
        max_bytes_per_word=d.cycle(100, 100, 9, 9),
        token_out_type=d.cycle(tf.int64, tf.string, tf.string, tf.int32),
        no_pretokenization=d.cycle(False, True),
        support_detokenization=True,
    )
    yield parts(*tokenizer.tokenize_with_offsets(sentences(d)))
    splits = row_splits(d, 5)
    ids = d.integers([splits[-1]], tf.int32, 0, len(PIECES) - 1)
    yield tokenizer.detokenize(tf.RaggedTensor.from_row_splits(ids, splits))


@agrees(rounds=2, forms=["unknown"])
def test_fast_bert_normalizer(d):
    normalizer, x = text.FastBertNormalizer(d.cycle(True, False)), sentences(d, broken=True)
    normalized, offsets = normalizer.normalize_with_offsets(x)
    yield normalizer.normalize(x), normalized, parts(offsets)


@agrees(forms=["unknown"])
def test_trimming(d):
    segments = []
    for _ in range(d.integer(1, 3)):
        splits = row_splits(d, 4, 7)
        segments.append(tf.RaggedTensor.from_row_splits(d.integers([splits[-1]]), d.input(splits)))
    trimmer = text.RoundRobinTrimmer(d.cycle(0, 1, 5, 8, 11, 30))
    yield parts(*trimmer.trim(segments), *trimmer.generate_mask(segments))


def served_parts(results):
    return {f"y{i}": part for i, part in enumerate(tf.nest.flatten(results, expand_composites=True))}


def test_wordpiece(tmp_path):
    module, vocabulary = tf.Module(), table_of(PIECES)
    module.bert = text.BertTokenizer(vocabulary, lower_case=True)
    module.others = [
        text.WordpieceTokenizer(vocabulary, token_out_type=tf.string, **options)
        for options in (
            {"max_bytes_per_word": 9},
            {"unknown_token": None, "max_chars_per_token": 3, "max_bytes_per_word": 20},
            {"split_unknown_characters": True},
            {"split_unknown_characters": True, "unknown_token": None},
        )
    ]

    def serve(x):
        words = tf.strings.split(x)
        segments = text.RoundRobinTrimmer(6).trim([module.bert.tokenize(x).merge_dims(1, 2)] * 2)
        packed = text.pad_model_inputs(text.combine_segments(segments, 101, 102)[0], 12)
        return served_parts([packed, [one.tokenize_with_offsets(words) for one in module.others]])

    assert_serves(tmp_path, module, serve, np.array([sentence.encode() for sentence in SENTENCES]))


def piece_model(kind, name=b""):
    """A ModelProto, by the field numbers of sentencepiece_model.proto."""

    def field(number, contents):
        return bytes([number << 3 | 2, len(contents)]) + contents

    def piece(word, score, sort):
        return field(1, field(1, word.encode()) + b"\x15" + struct.pack("<f", score) + bytes([0x18, sort]))

    words = [*"▁thawedrunsmol模", "th", "aw", "▁th", "thaw", "▁thaw", "ed", "un", "ru", "run", "▁run"]
    pieces = [piece("<unk>", 0, 2), piece("<s>", 0, 3), piece("</s>", 0, 3)]
    pieces += [piece(word, -3 - number / 7, 1) for number, word in enumerate(words)]
    return b"".join(pieces) + field(2, field(2, name) + bytes([0x18, {"unigram": 1, "bpe": 2}[kind]]))


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_sentencepiece(tmp_path, kind):
    # Tokenizers made from equal bytes share one processor in TensorFlow, and race to set its framing.
    module, model, twin = tf.Module(), piece_model(kind), piece_model(kind, b"framed")
    module.plain = text.SentencepieceTokenizer(model)
    module.framed = text.SentencepieceTokenizer(twin, tf.string, add_bos=True, add_eos=True, reverse=True)
    module.best = text.SentencepieceTokenizer(model, nbest_size=3, return_nbest=True)

    def serve(x):
        results = [
            module.plain.vocab_size(),
            module.plain.string_to_id(["th", "?"]),
            module.plain.id_to_string([4, 0]),
        ]
        results += [module.plain.tokenize_with_offsets(x), module.plain.detokenize(module.plain.tokenize(x))]
        results += [
            module.framed.tokenize_with_offsets(x),
            module.framed.detokenize(module.framed.tokenize(x)),
        ]
        return served_parts(results + [module.best.tokenize(x[:1])] if kind == "unigram" else results)

    assert_serves(tmp_path, module, serve, np.array([sentence.encode() for sentence in SENTENCES]))


def test_a_damaged_map_of_characters_is_refused():
    trie = struct.pack("<256I", 0x7FFFFC00, *[0] * 255)
    character_map = struct.pack("<I", len(trie)) + trie + b"a\0"
    normalizer = b"\x12\x86\x08" + character_map
    with tf.Graph().as_default() as graph:
        size = text.SentencepieceTokenizer(piece_model("bpe") + b"\x1a\x89\x08" + normalizer).vocab_size()
    assert "map of characters is damaged" in run_thaw(graph.as_graph_def(), {}, [size.name])[0].stderr
