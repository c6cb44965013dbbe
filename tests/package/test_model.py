import os
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import DEMO, ROOT, TF2, constant, identity, node, placeholder, python, run, write_graph

import thaw


def test_describes_signatures():
    model = thaw.load(TF2)
    assert model.inputs == (thaw.TensorSpec("x", "serving_default_x:0", "float32", (None,), False),)
    assert model.signatures["serving_default"] == thaw.Signature(model.inputs, model.outputs)
    assert [(spec.name, spec.dtype) for spec in model.signatures["lookup"].inputs] == [("word", "string")]


def test_takes_inputs_by_position_or_by_name():
    model = thaw.load(TF2, "ordered")
    assert [spec.name for spec in model.inputs] == ["alpha", "zed"]
    for results in (model([2], zed=[6]), model(zed=[6], alpha=[2])):
        assert [(name, value.item()) for name, value in results.items()] == [
            ("difference", 4),
            ("quotient", 3),
        ]
    assert list(model.run({"zed": [6], "alpha": [2]}, ("quotient", "difference"))) == [
        "quotient",
        "difference",
    ]
    for call in (lambda: model(1, 2, 3), lambda: thaw.load(TF2)([1], x=[2]), lambda: model.run(np.ones(2))):
        with pytest.raises(TypeError):
            call()


def test_never_guesses_the_order_of_inputs(load):
    swapped = thaw.load(TF2, "ordered")
    for call in (lambda: swapped([6], [2]), lambda: swapped([6], alpha=[2])):
        with pytest.raises(thaw.InputError, match=r"by name: model\(zed=..., alpha=...\)"):
            call()
    frozen = load(placeholder("a"), placeholder("in/b"), node("y", "Sub", "a", "in/b"))
    with pytest.raises(thaw.InputError, match=r"does not show.*\n.*model.run\({'a:0': ..., 'in/b:0': ...}\)"):
        frozen(10, 1)
    default = node("b", "PlaceholderWithDefault", "two", dtype="type: DT_DOUBLE")
    assert load(placeholder("a", "DOUBLE"), constant("two", 2), default, node("y", "Sub", "a", "b"))(10) == {
        "y:0": 8
    }


@pytest.mark.parametrize("form", ["signature", "no signature", "saved again", "keras"])
@pytest.mark.parametrize("keys", [("a", "b", "c"), ("user", "item", "z"), ("a", "c", "b")], ids="".join)
def test_positions_are_those_of_the_saved_function(tmp_path, form, keys):
    tf = pytest.importorskip("tensorflow")
    if form == "keras":
        x, y, z = inputs = [tf.keras.Input((), name=key) for key in keys]
        tf.keras.Model(inputs, 100 * x + 10 * y + z).export(tmp_path, verbose=False)
    else:
        module = tf.Module()
        module.scale = tf.Variable(100.0)
        specs = [tf.TensorSpec([1], name=key) for key in keys]
        module.f = tf.function(lambda x, y, z: module.scale * x + 10 * y + z, input_signature=specs)
        tf.saved_model.save(module, tmp_path, signatures={} if form == "no signature" else module.f)
    if form == "saved again":
        loaded = tf.saved_model.load(tmp_path)
        tmp_path /= "again"
        tf.saved_model.save(loaded, tmp_path, signatures=loaded.signatures)

    model = thaw.load(tmp_path)
    if list(keys) == sorted(keys):
        assert model([1], [2], [3]).popitem()[1] == 123
    else:
        with pytest.raises(thaw.InputError, match=", ".join(f"{key}=..." for key in keys)):
            model([1], [2], [3])


def test_passes_options_on(tmp_path):
    model = thaw.load(
        ROOT / "tests/formats/fixtures/tf1_text", tags="gpu,train", device="reference", threads=1
    )
    assert model(["no such word"])["id"].tolist() == [9]
    for options in (
        {"tags": ["x"]},
        {"signature": "x"},
        {"device": "x"},
        {"threads": -1},
        {"precision": "x"},
    ):
        with pytest.raises(ValueError, match='"x"|{x}|-1'):
            thaw.load(TF2, **options)

    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/saved_model.pb").write_bytes((TF2 / "saved_model.pb").read_bytes())
    for part in ("variables", "assets"):
        (tmp_path / "linked" / part).symlink_to(TF2 / part)
    with pytest.raises(thaw.InputError, match="outside"):
        thaw.load(tmp_path / "linked")([1])
    assert thaw.load(tmp_path / "linked", allowed_paths=TF2)([1])["y"] == 102


def test_loads_a_plug_in(tmp_path):
    example, library = ROOT / "examples/plugin", tmp_path / "zero_out.so"
    run("cc", "-shared", "-fPIC", "-I", ROOT / "include", example / "zero_out.c", "-o", library)
    model = pickle.loads(pickle.dumps(thaw.load(example / "model.pbtxt", op_libraries=library)))
    assert np.count_nonzero(model([1, 2, 3]).popitem()[1]) == 1
    assert thaw.inspect(example / "model.pbtxt", op_libraries=[library])["runnable"]


def test_errors_are_also_the_built_in_ones(load):
    with pytest.raises(FileNotFoundError, match="no/such"):
        thaw.load("no/such")
    with pytest.raises(ValueError, match=r"has shape \[1,10\], but the model takes \[\?,28,28,1\]"):
        thaw.load(DEMO)(np.ones((1, 10)))
    with pytest.raises(NotImplementedError, match="PyFunc"):
        load(placeholder("x"), node("y", "PyFunc", "x")).run({"x": 1}, "y")
    with pytest.raises(thaw.Error) as caught:
        load(placeholder("a"), placeholder("b"), node("sum", "Add", "a", "b"))(a=[1, 2], b=[1, 2, 3])
    assert pickle.loads(pickle.dumps(caught.value)).node == "sum"


def test_a_pickle_opens_in_another_process_and_folder(tmp_path, monkeypatch):
    shutil.copytree(TF2, tmp_path / "mon modèle")
    monkeypatch.chdir(tmp_path)
    Path("model.pickle").write_bytes(pickle.dumps(thaw.load("mon modèle", "ordered")))
    program = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))([2], zed=[6])['quotient'])"
    assert python(program, tmp_path / "model.pickle", cwd="/") == "[3.]\n"


def test_a_pickle_never_stands_for_another_model(tmp_path):
    path = write_graph(tmp_path, identity("FLOAT"))
    pickled, model = pickle.dumps(thaw.load(path)), thaw.load(path)
    time.sleep(0.02)  # A file's times are coarse.
    write_graph(tmp_path, placeholder("x"), node("y", "Neg", "x"))
    with pytest.raises(pickle.UnpicklingError, match="no longer holds"):
        pickle.loads(pickled)
    with pytest.raises(pickle.PicklingError, match="has changed since"):
        pickle.dumps(model)


def test_a_model_stays_itself_when_its_folder_is_swapped(tmp_path):
    shutil.copytree(TF2, tmp_path / "model")
    shutil.copytree(TF2.with_name("no_signature"), tmp_path / "next")
    model = thaw.load(tmp_path / "model")
    (tmp_path / "model").rename(tmp_path / "old")
    (tmp_path / "next").rename(tmp_path / "model")
    assert model.signatures == thaw.load(TF2).signatures
    assert model([1])["y"] == 102
    with pytest.raises(pickle.PicklingError, match="has changed since"):
        pickle.dumps(model)


def test_a_pickle_never_drops_changes(load):
    counter = thaw.load(TF2, "count")
    types = {"key_dtype": "type: DT_INT64", "value_dtype": "type: DT_INT64"}
    table = load(
        node("table", "MutableHashTableV2", **types),
        placeholder("x", "INT64"),
        node("insert", "LookupTableInsertV2", "table", "x", "x"),
    )
    for model, change in ((counter, counter), (table, lambda: table.run({"x": [1]}, "insert"))):
        pickle.dumps(model)
        change()
        with pytest.raises(pickle.PicklingError, match="would lose the changes"):
            pickle.dumps(model)


def test_converts(tmp_path):
    image = np.random.default_rng(0).random((2, 28, 28, 1), np.float32)
    path = thaw.convert(
        DEMO,
        tmp_path / "m.onnx",
        opset=17,
        inputs={"image:0": (2, 28, 28, 1)},
        inputs_as_nchw="image:0",
        rename_inputs=["pixels"],
        check=True,
        feeds={"image:0": image},
    )
    session = onnxruntime.InferenceSession(path)
    assert session.get_inputs()[0].shape == [2, 1, 28, 28]
    expected = thaw.load(DEMO)(image)["probabilities:0"]
    np.testing.assert_allclose(
        session.run(None, {"pixels": image.transpose(0, 3, 1, 2)})[0], expected, atol=1e-5
    )

    fixed = thaw.convert(
        TF2, tmp_path / "c.onnx", signature="ordered", constants={"alpha": [2]}, outputs="quotient"
    )
    assert onnxruntime.InferenceSession(fixed).run(None, {"zed": np.float32([6])})[0] == 3
    assert thaw.load(thaw.freeze(TF2, tmp_path / "frozen.pb"))([1]).popitem()[1] == 102


def test_exports_warn_of_notes_and_raise_errors(tmp_path):
    path = write_graph(tmp_path, identity("FLOAT"))
    with pytest.warns(UserWarning) as notes:
        thaw.convert(path, tmp_path / "m.onnx", inputs="x[1,2],ghost")
    assert [str(note.message) for note in notes] == ['the model has no input "ghost", so it is left out']
    with pytest.raises(thaw.InputError, match="^the result would overwrite .*\ngive it another name$"):
        thaw.freeze(path, path)
    thaw.freeze(thaw.freeze(path, tmp_path / "frozen.pb"), tmp_path / "again.pb")
    with pytest.raises(thaw.UnsupportedError, match="cannot be exported"):
        thaw.convert(write_graph(tmp_path, node("y", "Unheard")), tmp_path / "m.onnx")


def test_a_constant_keeps_its_zero_bytes(tmp_path):
    path = write_graph(tmp_path, identity("STRING"))
    export = thaw.convert(path, tmp_path / "m.onnx", constants={"x": [b"a\0"]})
    assert onnxruntime.InferenceSession(export).run(None, {})[0].tolist() == ["a\0"]


def test_runs_any_signature_over_the_same_variables():
    model = thaw.load(TF2)
    for count in range(3):
        assert model.run(signature="calls") == {"calls": count}
        model.run(signature="count")
    assert model.run({"zed": [6], "alpha": [2]}, "quotient", "ordered") == {"quotient": 3}
    assert model({"x": [1]}) == {"y": 102}
    assert model.has_independent_rows() and not model.has_independent_rows("best")
    assert model.has_independent_rows("lookup")


def test_advises_in_pythons_terms(load):
    with pytest.raises(thaw.InputError, match='no signature "a --signature"\nuse signature="best", "calls"'):
        thaw.load(TF2, "a --signature")
    with pytest.raises(thaw.InputError, match=r"feed it with feeds={NAME: VALUE}$"):
        thaw.load(TF2).run()
    with pytest.raises(thaw.UnsupportedError, match="with outputs=, .* with feeds=, .* with op_libraries=$"):
        load(node("y", "Unheard")).run()
    with pytest.raises(thaw.InputError, match='add device="cuda", or leave precision= out$'):
        thaw.load(TF2, precision="fp16")
    assert thaw.check(DEMO, device="abacus").cases[0].reason.endswith("see thaw.devices()")


def test_checks(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.float32([1]))
    lines = []
    for name, value in (("right", 102), ("wrong", 200)):
        np.savez(tmp_path / f"{name}.npz", y=np.float32([value]))
        lines.append(f"{name}: {{model: '{TF2}', feeds: in.npz, expected: {name}.npz}}")
    manifest = tmp_path / "cases.yaml"
    manifest.write_text(os.linesep.join(lines))

    report = thaw.check(manifest)
    assert not report and [case.status for case in report.cases] == ["passed", "failed"]
    assert thaw.check(manifest, tests="right") and thaw.check(manifest, rtol=0.5)
    assert thaw.check(manifest, {"x": [50]}, tests="wrong")
    assert not thaw.check(DEMO), "nothing was compared"
    with pytest.raises(TypeError, match="must be a str"):
        thaw.check(DEMO, {0: [1]})
    assert thaw.check(TF2, {"word": ["a", "b"]}, signature="lookup", against="onnxruntime")
