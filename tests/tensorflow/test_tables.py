import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from differential import DEVICE, THAW, agrees, refuses, run_thaw
from serving import assert_serves

ops = tf.raw_ops

WORDS = (b"", b"a", b"thaw", b"Two words", b"\xc3\xa9\xff", b"absent")


def after(op, build):
    with tf.control_dependencies([op]):
        return build()


def filled(keys, values):
    name = tf.compat.v1.get_default_graph().unique_name("table")
    table = ops.HashTableV2(key_dtype=keys.dtype, value_dtype=values.dtype, shared_name=name)
    return table, ops.LookupTableImportV2(table_handle=table, keys=keys, values=values)


@agrees
def test_static_table(d):
    """Pitfall 30: every pairing of dtypes, int64 to int64 too."""
    key_dtype = d.cycle(tf.string, tf.int64, tf.int32)
    value_dtype = d.cycle(tf.int64, tf.int64, tf.string, tf.float32, tf.string, tf.int32)
    if key_dtype == tf.string:
        keys, wanted = d.input(np.array(WORDS[:5], object), tf.string), d.strings(None, WORDS)
    else:
        keys, wanted = d.input([3, -1, 0, 7, 2**20], key_dtype), d.integers(None, key_dtype, -2, 8)
    table, fill = filled(keys, d.any([5], value_dtype))
    default = d.any([], value_dtype)
    yield after(fill, lambda: ops.LookupTableFindV2(table_handle=table, keys=wanted, default_value=default))
    yield after(fill, lambda: ops.LookupTableSizeV2(table_handle=table))


@agrees(rounds=1)
def test_table_with_a_reference_handle(d):
    table = ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
    fill = ops.InitializeTable(table_handle=table, keys=["a", "thaw"], values=np.int64([4, 5]))
    yield after(
        fill, lambda: ops.LookupTableFind(table_handle=table, keys=d.strings([9]), default_value=np.int64(-1))
    )


@agrees
def test_mutable_table(d):
    shape = d.cycle([], [2], [], [3])
    kind = {"value_dtype": tf.float32, "use_node_name_sharing": True}
    if d.round >= 2:
        table = ops.MutableDenseHashTableV2(
            empty_key=np.int64(-8),
            deleted_key=np.int64(-9),
            value_shape=shape,
            initial_num_buckets=16,
            **kind,
        )
    elif shape:
        table = ops.MutableHashTableOfTensorsV2(key_dtype=tf.int64, value_shape=shape, **kind)
    else:
        table = ops.MutableHashTableV2(key_dtype=tf.int64, **kind)

    # A placeholder made under a control dependency would take it over, and lose it when fed.
    first, second = (
        {"keys": d.integers([8], tf.int64, 0, 11), "values": d.floats([8, *shape])} for _ in range(2)
    )
    removed, wanted, default = (
        d.integers([5], tf.int64, 0, 11),
        d.input(np.arange(12), tf.int64),
        d.floats(shape),
    )
    change = ops.LookupTableInsertV2(table_handle=table, **first)
    change = after(change, lambda: ops.LookupTableRemoveV2(table_handle=table, keys=removed))
    with tf.control_dependencies(
        [after(change, lambda: ops.LookupTableInsertV2(table_handle=table, **second))]
    ):
        results = [ops.LookupTableFindV2(table_handle=table, keys=wanted, default_value=default)]
        results.append(ops.LookupTableSizeV2(table_handle=table))
        if d.round < 2:
            keys, values = ops.LookupTableExportV2(table_handle=table, Tkeys=tf.int64, Tvalues=tf.float32)
            results += [tf.sort(keys), tf.gather(values, tf.argsort(keys))]
    return results


@refuses
def test_bad_tables(d):
    for keys, values in (([1, 1], [2, 3]), ([1, 2], [3])):
        table, fill = filled(d.input(keys, tf.int64), d.input(values, tf.int64))
        with tf.control_dependencies([fill]):
            size = ops.LookupTableSizeV2(table_handle=table)
        yield size
    empty = ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    yield ops.LookupTableFindV2(table_handle=empty, keys=d.integers([2], tf.int64), default_value=np.int64(0))


def run(model, *arguments):
    return subprocess.run(
        [THAW, "run", model, "--device", DEVICE, *arguments], capture_output=True, text=True
    )


def test_saved_tables_after_the_folder_has_moved(tmp_path):
    """Pitfalls 30 and 32, and mutable tables restored from a checkpoint."""
    vocabulary, prices = tmp_path / "vocabulary.txt", tmp_path / "prices.csv"
    vocabulary.write_bytes("the\r\nsnow\r\nmelts\r\nété".encode())
    prices.write_text("1.5,x,snow\n-2,y,melts\n9,z,beyond the limit\n")
    lookup = tf.lookup
    line = lookup.TextFileIndex
    module = tf.Module()
    module.ids = lookup.StaticVocabularyTable(
        lookup.TextFileInitializer(
            str(vocabulary), tf.string, line.WHOLE_LINE, tf.int64, line.LINE_NUMBER, value_index_offset=2
        ),
        5,
    )
    module.prices = lookup.StaticHashTable(
        lookup.TextFileInitializer(str(prices), tf.string, 2, tf.float32, 0, vocab_size=2, delimiter=","), 0.0
    )
    module.sizes = lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    module.sizes.insert(["snow", "the"], np.int64([4, 3]))
    module.dense = lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "<empty>", "<deleted>", 8)
    module.dense.insert(["snow", "the", "melts"], np.int64([1, 2, 3]))
    module.dense.remove(tf.constant(["the"]))
    module.vectorize = tf.keras.layers.TextVectorization(
        vocabulary=["snow", "the snow"], ngrams=2, output_sequence_length=9
    )

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(lines):
        words = tf.strings.split(
            tf.strings.regex_replace(tf.strings.lower(lines, "utf-8"), "[[:punct:]]", "")
        )
        found = {
            name: getattr(module, name).lookup(words.values) for name in ("ids", "prices", "sizes", "dense")
        }
        return {**found, "dense_size": module.dense.size(), "tokens": module.vectorize(lines)}

    lines = np.array(["The snow melts!", "", "ÉTÉ, at last"])
    expected = serve(tf.constant(lines))
    tf.saved_model.save(module, str(tmp_path / "first"), signatures=serve)
    model = shutil.move(tmp_path / "first", tmp_path / "moved")
    vocabulary.unlink()
    prices.unlink()
    np.savez(tmp_path / "in.npz", lines=lines)
    process = run(model, "--feeds", tmp_path / "in.npz", "--save", tmp_path / "out.npz")
    assert process.returncode == 0, process.stderr
    with np.load(tmp_path / "out.npz") as outputs:
        for name, value in expected.items():
            np.testing.assert_array_equal(outputs[name], value.numpy(), name, strict=True)


@pytest.mark.parametrize("path", ["note.txt", "../secret.txt", "{root}/secret.txt", "link.txt"])
def test_a_lone_graph_reads_only_what_is_allowed(tmp_path, path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "note.txt").write_text("inside")
    (tmp_path / "secret.txt").write_text("private")
    (folder / "link.txt").symlink_to(tmp_path / "secret.txt")
    with tf.Graph().as_default() as graph:
        ops.ReadFile(filename=path.format(root=tmp_path), name="contents")
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert run(folder / "graph.pb", "-o", "contents").returncode == 2
    process = run(folder / "graph.pb", "-o", "contents", "--allow-path", folder)
    assert process.returncode == (0 if path == "note.txt" else 2), process.stderr
    assert ("inside" in process.stdout) == (path == "note.txt")
    assert "private" not in process.stdout + process.stderr


@agrees(rounds=4)
def test_an_anonymous_table_is_new_each_time(d):
    kind = {"key_dtype": tf.int64, "value_dtype": tf.float32}
    reserved = {"empty_key": np.int64(-1), "deleted_key": np.int64(-2)}
    make, fill, shape = d.cycle(
        (lambda: ops.AnonymousHashTable(**kind), ops.InitializeTableV2, []),
        (lambda: ops.AnonymousMutableHashTable(**kind), ops.LookupTableInsertV2, []),
        (
            lambda: ops.AnonymousMutableHashTableOfTensors(**kind, value_shape=[2]),
            ops.LookupTableInsertV2,
            [2],
        ),
        (
            lambda: ops.AnonymousMutableDenseHashTable(**reserved, value_dtype=tf.float32),
            ops.LookupTableInsertV2,
            [],
        ),
    )

    @tf.function
    def search(key, values):
        table = make()
        fill(table_handle=table, keys=key[None], values=values)
        wanted = tf.range(3, dtype=tf.int64)
        return ops.LookupTableFindV2(table_handle=table, keys=wanted, default_value=tf.zeros(shape))

    keys, values = d.input([0, 2, 1], tf.int64), d.floats([1, *shape])
    yield search(keys[0], values), search(keys[1], values)
    yield tf.map_fn(lambda key: search(key, values), keys, fn_output_signature=tf.float32)


def test_anonymous_tables_that_are_saved_keep_their_entries(tmp_path):
    module, keys = tf.Module(), tf.constant([1, 2], tf.int64)
    entries = tf.lookup.KeyValueTensorInitializer(keys, keys * 5)
    module.fixed = tf.lookup.StaticHashTable(entries, -1, experimental_is_anonymous=True)
    module.open = tf.lookup.experimental.MutableHashTable(
        tf.int64, tf.int64, -1, experimental_is_anonymous=True
    )
    module.open.insert(keys, keys * 7)
    assert_serves(
        tmp_path, module, lambda x: {"a": module.fixed[x], "b": module.open.lookup(x)}, np.arange(4)
    )
    subprocess.run([THAW, "freeze", "model", "--output", "frozen.pb"], cwd=tmp_path, check=True)
    frozen = tf.compat.v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
    feed = next(node.name for node in frozen.node if node.op == "Placeholder")
    finds = [node.name + ":0" for node in frozen.node if node.op == "LookupTableFindV2"]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(frozen, name="")
        session.run("init_all_tables")
        in_tensorflow = session.run(finds, {feed + ":0": [0, 2]})
    for found in (in_tensorflow, run_thaw(frozen, {feed: np.int64([0, 2])}, finds)[1]):
        assert sorted(one.tolist() for one in found) == [[-1, 10], [-1, 14]]
