import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support import constant, identity, node, placeholder

import thaw

DTYPES = {"BOOL": "?", "HALF": "f2", "FLOAT": "f4", "DOUBLE": "f8", "COMPLEX64": "c8", "COMPLEX128": "c16"}
DTYPES |= {
    f"{sign}INT{8 * size}": f"{code}{size}" for sign, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}


def layouts(array):
    unaligned = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    yield from (array, array.T, array[::-1, ::2], array[1:], array[:0], array[1, 1, 1], array[1, 1, 1, ...])
    yield from (np.asfortranarray(array), np.broadcast_to(array[0], (5, 3, 4)), unaligned, array.tolist())
    for order in "<>":
        yield array.astype(array.dtype.newbyteorder(order))
        yield array.astype(array.dtype.newbyteorder(order)).T


@pytest.mark.parametrize("dtype", DTYPES)
def test_reads_every_layout(load, dtype):
    model = load(identity(dtype))
    numbers = np.arange(24).reshape(2, 3, 4) % 7
    for value in layouts((numbers * (1 + 2j) if "COMPLEX" in dtype else numbers).astype(DTYPES[dtype])):
        np.testing.assert_array_equal(model(value)["y:0"], np.asarray(value, DTYPES[dtype]), strict=True)


@pytest.mark.parametrize("dtype", ["FLOAT", "STRING"])
def test_an_output_has_at_most_numpys_axes(load, dtype):
    model = load(placeholder("x", dtype), placeholder("shape", "INT32"), node("y", "Reshape", "x", "shape"))
    x = b"a" if dtype == "STRING" else 1
    np.testing.assert_array_equal(model(x=x, shape=[1] * 64)["y:0"].shape, [1] * 64)
    for rank in (65, 129):
        with pytest.raises(thaw.UnsupportedError, match=f"{rank} axes, but NumPy has at most 64"):
            model(x=x, shape=[1] * rank)


def test_any_byte_but_zero_is_true(load):
    model = load(placeholder("x", "BOOL"), node("y", "Cast", "x", DstT="type: DT_INT32"))
    assert model(np.uint8([0, 1, 2, 255]).view(bool))["y:0"].tolist() == [0, 1, 1, 1]
    for place in range(19):
        raw = 2 * np.eye(19, dtype=np.uint8)[place]
        assert model(raw.view(bool))["y:0"].tolist() == (raw != 0).tolist()


def test_bfloat16_comes_back_as_float32(load):
    model = load(identity("BFLOAT16"))
    for value in (np.array([1.5, -3], ml_dtypes.bfloat16), [1.5, -3]):
        np.testing.assert_array_equal(model(value)["y:0"], np.float32([1.5, -3]), strict=True)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("é", "é".encode()),
        (b"\xff\0", b"\xff\0"),
        ([["a\0", b""]], [[b"a\0", b""]]),
        ([], []),
        (np.array([b"ab", b"c"])[::-1], [b"c", b"ab"]),
        (np.array([["a", "€"], ["c", "d"]], ">U1").T, [[b"a", b"c"], ["€".encode(), b"d"]]),
        (np.array(["a"], np.dtypes.StringDType()), [b"a"]),
    ],
)
def test_strings(load, value, expected):
    result = load(identity("STRING"))(value)["y:0"]
    assert result.dtype == object and result.tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("INT32", [1.5], "1.5 cannot be held exactly by int32"),
        ("UINT8", [1, 256], "256 .element 1. cannot be held"),
        ("FLOAT", 1e39, "cannot be held exactly by float32"),
        ("FLOAT", 1j, "holds complex128"),
        ("FLOAT", ["1"], "holds strings, but the model takes float32"),
        ("FLOAT", [[1], [2, 3]], "is not an array"),
        ("FLOAT", None, "has dtype object"),
        ("FLOAT", np.ma.array([1, 2], mask=[0, 1]), "has masked elements"),
        ("INT64", np.array(["2020"], "M8[Y]"), "has dtype datetime64"),
        ("STRING", np.ones(2), "holds float where str or bytes is needed"),
    ],
)
def test_refuses_what_it_would_change(load, dtype, value, message):
    with pytest.raises(thaw.InputError, match=f'input "x".*{message}'):
        load(identity(dtype)).run({"x": value})


def test_results_share_no_memory(load):
    model = load(identity("DOUBLE"), constant("c", 3), node("z", "Add", "x", "c"), node("w", "Identity", "z"))
    x = np.ones(1000)
    names = ["x", "y", "z", "z:0", "w", "c"]
    first = model.run({"x": x}, names)
    arrays = [x, *first.values(), *model.run({"x": x}, names).values()]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])

    first["c"][...] = 0
    assert model.run({"x": x + 1}, "z")["z"][0] == 5
    del model
    assert first["z"].tolist() == [4] * 1000 and x.tolist() == [1] * 1000


def test_numpy_copies_nothing_that_is_dense(load):
    model = load(placeholder("x"), node("y", "Neg", "x"))
    x = np.ones((1000, 1000), np.float32)

    def bytes_allocated(value):
        tracemalloc.start()
        model(value)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert bytes_allocated(x) < x.nbytes / 10 < bytes_allocated(x.T)
