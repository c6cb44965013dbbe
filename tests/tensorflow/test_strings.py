import numpy as np
import tensorflow as tf
from differential import agrees, refuses
from payloads import binary, row_splits

ops = tf.raw_ops

PHRASES = [
    "",
    " ",
    "a",
    " Two  words ",
    "a,b,,c,",
    ",x;y",
    "\tÉcole ΟΔΟΣ straße İ\n",
    "雪解け 😀",
    "a<>b<><>c",
]
PHRASES = [phrase.encode() for phrase in PHRASES]
BROKEN = [
    b"a\xffb\xe2\x82c\xed\xa0\x80\xf0\x9f\x98",
    b"\xc0\x80\xef\xbf\xbe\x01\x7f\x1f",
    b"\xf4\x90\x80\xe0\x80",
]


def text(d, values):
    return d.input(np.vectorize(tf.compat.as_bytes, otypes=[object])(np.array(values, object)), tf.string)


@agrees
def test_as_string(d):
    real = d.awkward([12], d.cycle(tf.float32, tf.float64, tf.float16))
    yield ops.AsString(input=real)
    yield ops.AsString(input=real, shortest=True, precision=d.integer(-1, 4))
    yield ops.AsString(input=real, scientific=True, width=14, fill=d.cycle("", "0", "-", "+", " ", "#"))
    whole = d.integers([6], d.cycle(tf.int8, tf.int32, tf.int64, tf.uint8, tf.uint64))
    yield ops.AsString(input=whole, width=d.integer(-1, 6), fill=d.choice("", "0", "-"))
    yield ops.AsString(input=d.booleans())
    yield ops.AsString(input=d.floats([2], tf.complex64), precision=2)
    yield ops.AsString(input=d.strings(), width=6)


@agrees(rounds=1, rtol=0)
def test_string_to_number(d):
    reals = [" 1 ", "+1.5", "-.5e-3", "1.", "0x1A", "inf", "-Infinity", "NaN", "1e999", "1e-999", "16777217"]
    for dtype in (tf.float32, tf.float64):
        yield ops.StringToNumber(string_tensor=text(d, reals), out_type=dtype)
    for dtype in (tf.int32, tf.int64, tf.uint32, tf.uint64):
        limits = [str(dtype.min), str(dtype.max)]
        yield ops.StringToNumber(string_tensor=text(d, ["010", "+7", "\t2\n", *limits]), out_type=dtype)


@agrees
def test_format(d):
    tensors = [d.awkward(d.shape(d.integer(0, 3), high=8)), d.integers([7]), d.booleans([2])]
    tensors += [d.floats([2], tf.float64), d.strings([3], PHRASES + [b"\"'\\\x01"])]
    yield ops.StringFormat(
        inputs=tensors, template="{} and {}{}:{} {}.", placeholder="{}", summarize=d.cycle(3, 1, -1)
    )
    yield ops.StringFormat(inputs=[d.floats([])])


@agrees
def test_elementwise_text(d):
    x = d.strings(d.shape(low=0) if d.round else [40], PHRASES + BROKEN)
    yield ops.StringStrip(input=x)
    for unit in ("BYTE", "UTF8_CHAR"):
        yield ops.StringLength(input=x, unit=unit)
    for encoding in ("", "utf-8"):
        yield ops.StringLower(input=x, encoding=encoding), ops.StringUpper(input=x, encoding=encoding)
    for pad in (False, True):
        encoded = ops.EncodeBase64(input=x, pad=pad)
        yield encoded, ops.DecodeBase64(input=encoded)


@agrees
def test_substr(d):
    words = ["abcd", "naïve", "雪解けの水"]
    for unit in ("BYTE", "UTF8_CHAR"):
        for shape in ([], [2, 3], [3]):
            positions, lengths = d.integers(shape, low=-3, high=4), d.integers(shape, low=0, high=6)
            yield ops.Substr(input=text(d, [words, words]), pos=positions, len=lengths, unit=unit)
    yield ops.Substr(input=text(d, words), pos=1, len=-1)


@agrees
def test_join(d):
    shape = d.shape(3, low=0 if d.round == 5 else 1, high=3)
    yield ops.StringJoin(
        inputs=[d.strings([]), d.strings(shape), d.strings(shape)], separator=d.choice("", "-")
    )
    axes = d.cycle([0], [-1], [0, 2], [2, 1, 0], np.int32([]), 1)
    yield ops.ReduceJoin(inputs=d.strings(shape), reduction_indices=axes, keep_dims=d.flag(), separator="|")
    ids = d.integers(shape[: d.cycle(1, 2, 3)], low=0, high=2)
    yield ops.UnsortedSegmentJoin(inputs=d.strings(shape), segment_ids=ids, num_segments=4, separator="+")


@agrees
def test_split(d):
    x = text(d, PHRASES if d.round < 5 else [])
    for delimiter in ("", " ", ",;"):
        yield ops.StringSplit(input=x, delimiter=delimiter, skip_empty=d.cycle(True, False))
    for separator in ("", ",", "<>"):
        yield ops.StringSplitV2(input=x, sep=separator, maxsplit=d.cycle(-1, 0, 1, 2, 3))


@agrees(rounds=12)
def test_ngrams(d):
    splits = row_splits(d, 5, d.cycle(4, 4, 1, 4, 4, 0))
    pad = d.cycle(0, 1, -1, 2)
    yield ops.StringNGrams(
        data=d.strings([splits[-1]]),
        data_splits=d.input(splits, d.choice(tf.int32, tf.int64)),
        separator="|",
        ngram_widths=d.choice([1, 2], [3], [6, 2], [7]),
        left_pad="<",
        right_pad=">",
        pad_width=pad,
        preserve_short_sequences=pad >= 0 and d.flag(),
    )


@agrees
def test_regex(d):
    x = text(d, PHRASES)
    pattern, rewrite = d.cycle(
        (r"[[:punct:]]", ""), (r"(\w+) +(\w+)", r"\2 \1"), (r"\p{Lu}|", r"<\0>"), (".*", "-")
    )
    everywhere = d.flag()
    yield ops.StaticRegexReplace(input=x, pattern=pattern, rewrite=rewrite, replace_global=everywhere)
    yield ops.RegexReplace(
        input=x, pattern=text(d, pattern), rewrite=text(d, rewrite), replace_global=everywhere
    )
    yield ops.StaticRegexFullMatch(input=x, pattern=pattern), ops.RegexFullMatch(input=x, pattern=pattern)


@agrees(rounds=2)
def test_hashes_match_bit_for_bit(d):
    """Pitfall 32. The hashes branch on the length."""
    x = binary(d, [d.rng.bytes(size) for size in [*range(70), 128, 129, 255, 256, 1000]])
    buckets = d.cycle(2**63 - 1, 1000)
    yield ops.StringToHashBucket(string_tensor=x, num_buckets=buckets)
    yield ops.StringToHashBucketFast(input=x, num_buckets=buckets)
    yield ops.StringToHashBucketStrong(input=x, num_buckets=buckets, key=[d.integer(0, 2**62), -5])
    for data in (x, d.strings([2, 3]), d.strings([2, 1]), d.floats([3, 2, 2]), d.integers([2, 0])):
        yield ops.Fingerprint(data=data, method="farmhash64")


@agrees(rounds=1)
def test_byte_order_of_wide_encodings(d):
    """One string at a time, since TensorFlow sometimes carries a string's byte order on to the next."""
    for name, codec in (("UTF-16", "utf-16"), ("ucs_2", "utf-16"), ("utf32", "utf-32")):
        for order in ("-be", "-le"):
            whole = ["雪a😀".encode(codec + order), "\ufeff雪a😀".encode(codec + order)]
            broken = [
                "a\ud800b\udc00\ud800".encode(codec + order, "surrogatepass") + end for end in (b"", b"\0")
            ]
            for item in whole + broken:
                x = binary(d, [item])
                yield ops.UnicodeDecodeWithOffsets(input=x, input_encoding=name)
                yield ops.UnicodeTranscode(input=x, input_encoding=codec + order, output_encoding="UTF-8")


@agrees(rounds=1)
def test_legacy_encodings(d):
    for name, item in (
        ("utf_8", "\ufeffé".encode()),
        ("latin-1", bytes(range(1, 256))),
        ("ISO8859_15", bytes(range(1, 256))),
        ("cp1252", bytes(range(1, 256))),
        ("windows-1251", bytes(range(1, 256))),
        ("KOI8-R", bytes(range(1, 256))),
        ("Shift_JIS", "a\\~雪解けｱ".encode("cp932")),
        ("EUC-JP", "a\\~雪解け".encode("euc_jp")),
        ("EUC-KR", "a눈".encode("euc_kr")),
        ("GBK", "a雪融".encode("gbk")),
        ("Big5", "a雪融".encode("big5")),
    ):
        yield ops.UnicodeDecodeWithOffsets(input=binary(d, [item]), input_encoding=name)


@agrees
def test_unicode(d):
    options = {"errors": d.cycle("replace", "ignore"), "replacement_char": d.choice(0xFFFD, ord("?"))}
    x = d.strings([3, 4], PHRASES + BROKEN)
    reading = {"input_encoding": "UTF-8", "replace_control_characters": d.flag(), **options}
    yield (
        ops.UnicodeDecodeWithOffsets(input=x, **reading),
        ops.UnicodeDecode(input=x, Tsplits=tf.int32, **reading),
    )
    written = d.cycle("UTF-8", "UTF-16-BE", "UTF-32-BE")
    yield tf.io.encode_base64(ops.UnicodeTranscode(input=x, output_encoding=written, **reading))
    codes = d.input([65, 0xD800, 0xFFFE, 0x110000, -1, 0x1F600, 0xE9], tf.int32)
    encoded = ops.UnicodeEncode(
        input_values=codes, input_splits=[0, 3, 3, 7], output_encoding=written, **options
    )
    yield tf.io.encode_base64(encoded)
    name, sample = d.cycle(
        ("UTF-16-BE", "é😀a"), ("UTF-32-BE", "é😀"), ("ISO-8859-1", "déjà"), ("shift_jis", "雪a解")
    )
    yield ops.UnicodeDecodeWithOffsets(input=binary(d, [sample.encode(name)]), input_encoding=name)


@agrees
def test_decode_raw(d):
    dtype = d.cycle(tf.uint8, tf.int16, tf.int32, tf.int64, tf.uint16, tf.int8)
    little_endian = d.flag()
    rows = [d.rng.bytes(16) for _ in range(3)]
    yield ops.DecodeRaw(bytes=binary(d, rows), out_type=dtype, little_endian=little_endian)
    uneven = binary(d, [[d.rng.bytes(size) for size in (0, 5, 8, 20)]])
    yield ops.DecodePaddedRaw(input_bytes=uneven, fixed_length=8, out_type=dtype, little_endian=little_endian)
    yield ops.DecodeRaw(bytes=binary(d, np.float32([1.5, -2]).tobytes()), out_type=tf.float32)


@agrees(rounds=1)
def test_decode_csv(d):
    records = text(d, ['1,2.5,"a,""b""",x', ",NA,,", ' 3 ,1e3,"","l\nm"'])
    defaults = [[7], [0.5], ["none"], ["last"]]
    yield ops.DecodeCSV(records=records, record_defaults=defaults, na_value="NA")
    yield ops.DecodeCSV(records=records, record_defaults=[np.int64([0]), ["?"]], select_cols=[0, 2])
    yield ops.DecodeCSV(
        records=text(d, '"a;1'),
        record_defaults=[[""], np.float64([])],
        field_delim=";",
        use_quote_delim=False,
    )


@refuses
def test_bad_text(d):
    for number, dtype in (("", tf.float32), ("1f", tf.float32), ("1.0", tf.int32), ("2147483648", tf.int32)):
        yield ops.StringToNumber(string_tensor=text(d, number), out_type=dtype)
    yield ops.Substr(input=text(d, ["abc"]), pos=4, len=1)
    yield ops.StringJoin(inputs=[d.strings([2]), d.strings([3])])
    yield ops.StringSplit(input=d.strings([2, 2]), delimiter=" ")
    yield ops.RegexFullMatch(input=d.strings([2]), pattern=text(d, "("))
    yield ops.DecodeBase64(input=text(d, "a+b/"))
    yield ops.DecodeRaw(bytes=text(d, ["ab", "abcd"]), out_type=tf.int16)
    yield ops.UnicodeDecode(input=text(d, BROKEN), input_encoding="UTF-8", errors="strict")[1]
    yield ops.UnicodeEncode(
        input_values=d.integers([2], low=65, high=70), input_splits=[0, 5], output_encoding="UTF-8"
    )
    for record in ("1", "1,2,3", '1,"2', '1,2"', ",2"):
        yield ops.DecodeCSV(records=text(d, [record]), record_defaults=[np.int32([]), [""]])[0]
