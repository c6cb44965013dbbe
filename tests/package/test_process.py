"""Threads, signals, forks and other frameworks. What could hang or crash runs in a child."""

import importlib.util
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import COUNTER, DEMO, ROOT, constant, node, placeholder, python, write_graph

import thaw


def test_threads_share_a_model():
    images = [np.random.default_rng(size).random((size, 28, 28, 1), np.float32) for size in range(1, 25)]
    expected = [thaw.load(DEMO, threads=1)(batch)["probabilities:0"] for batch in images]
    with ThreadPoolExecutor(6) as pool:
        for got, wanted in zip(pool.map(thaw.load(DEMO), images * 5), expected * 5, strict=True):
            np.testing.assert_allclose(got["probabilities:0"], wanted, atol=1e-5)


def test_python_runs_during_a_call_and_can_cancel_it():
    model, inside, done = thaw.load(COUNTER), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(model.run, {"limit": np.inf}, cancelled=lambda: inside.set() or done.is_set())
        inside.wait()
        assert model(5)["count:0"] == 5 and not call.done()
        done.set()
        assert "cancelled" in str(call.exception())


def test_a_call_can_be_stopped():
    model = thaw.load(COUNTER)
    with pytest.raises(TimeoutError, match="timeout of 0.01 seconds"):
        model.run({"limit": np.inf}, timeout=0.01)
    with pytest.raises(ZeroDivisionError):
        model.run({"limit": np.inf}, cancelled=lambda: 1 / 0)
    with pytest.raises(ValueError, match="timeout cannot be 0"):
        model.run({"limit": 1}, timeout=0)
    assert model(3)["count:0"] == 3


def test_ctrl_c_interrupts_a_call():
    # The signal comes from a thread, which can run only if the call has let go of the interpreter.
    program = """
import os, signal, sys, threading, thaw
signal.signal(signal.SIGINT, signal.default_int_handler)
model = thaw.load(sys.argv[1])
try:
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    model(float("inf"))
except KeyboardInterrupt:
    print(model(3)["count:0"])
"""
    assert python(program, COUNTER) == "3.0\n"


def interrupted_check(source, feeds="None", **options):
    """No system call is interrupted, as when the signal comes between two."""
    program = f"""
import _thread, faulthandler, signal, sys, threading, thaw
signal.signal(signal.SIGINT, signal.default_int_handler)
faulthandler.dump_traceback_later(25, exit=True)
try:
    threading.Timer(0.3, _thread.interrupt_main).start()
    thaw.check(sys.argv[1], {feeds})
except KeyboardInterrupt:
    print("interrupted")
"""
    return python(program, source, **options) == "interrupted\n"


def test_ctrl_c_interrupts_a_checks_run():
    assert interrupted_check(COUNTER, "{'limit': float('inf')}")


def test_ctrl_c_interrupts_a_checks_load(tmp_path):
    nodes = [line for line in COUNTER.read_text().splitlines() if 'op: "Placeholder"' not in line]
    nodes += [constant("limit", "inf"), node("show", "Print", "count")]
    initialiser = 'collection_def { key: "table_initializer" value { node_list { value: "show" } } }'
    (tmp_path / "endless.pbtxt").write_text("graph_def {\n" + "\n".join(nodes) + "}\n" + initialiser)
    (tmp_path / "cases.yaml").write_text("a: {model: endless.pbtxt}\nb: {model: endless.pbtxt}\n")
    assert interrupted_check(tmp_path / "cases.yaml")


def test_ctrl_c_interrupts_a_checks_download(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/model.pb"
        (tmp_path / "cases.yaml").write_text(f"a: {{url: '{url}', model: model.pb}}")
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        assert interrupted_check(tmp_path / "cases.yaml", env=environment)
    assert not list((tmp_path / "thaw/downloads").iterdir())


def test_a_check_runs_no_librarys_fork_handler():
    # NumPy's OpenBLAS has one, which hangs if another thread is multiplying matrices.
    program = """
import ctypes, sys, thaw
libc = ctypes.CDLL(None)
libc["__register_atfork"](libc.abort, None, None, None)
print(thaw.check(sys.argv[1]).cases[0].status)
"""
    assert python(program, DEMO) == "ran, unchecked\n"


def test_python_can_exit_while_daemon_threads_call():
    program = """
import sys, threading, time, thaw
model = thaw.load(sys.argv[1])
def call(limit):
    while True:
        model.run({"limit": limit}, cancelled=bool)
for limit in (1, 1e5, float("inf")):
    threading.Thread(target=call, args=(limit,), daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert python(program, COUNTER) == "done\n"


def test_forks_while_other_threads_call():
    # Each new batch size is compiled under a lock, which a child must not inherit.
    program = """
import itertools, os, signal, sys, threading, numpy as np, thaw
model = thaw.load(sys.argv[1], threads=2)
images = np.ones((40, 28, 28, 1), np.float32)
expected = model(images)["probabilities:0"]
def call():
    for size in itertools.cycle(range(1, 40)):
        model(images[:size])
for _ in range(2):
    threading.Thread(target=call, daemon=True).start()
for _ in range(20):
    if os.fork() == 0:
        signal.alarm(120)
        os._exit(0 if np.allclose(model(images)["probabilities:0"], expected, atol=1e-5) else 1)
    assert os.wait()[1] == 0
print("done")
"""
    assert python(program, DEMO) == "done\n"


def test_forked_workers_share_a_random_stream_only_if_it_is_seeded(tmp_path):
    size = "tensor { dtype: DT_INT32 tensor_shape { dim { size: 1 } } int_val: 8 }"
    graph = write_graph(
        tmp_path,
        node("shape", "Const", dtype="type: DT_INT32", value=size),
        node("unseeded", "RandomUniform", "shape", dtype="type: DT_FLOAT"),
        node("seeded", "RandomUniform", "shape", dtype="type: DT_FLOAT", seed="i: 1"),
    )
    program = """
import os, sys, thaw
model = thaw.load(sys.argv[1])
def draw():
    print(*(model.run({}, name)[name].tobytes().hex() for name in ("unseeded", "seeded")), flush=True)
draw()
for _ in range(3):
    if os.fork() == 0:
        draw()
        os._exit(0)
    os.wait()
draw()
"""
    unseeded, seeded = zip(*map(str.split, python(program, graph).splitlines()[1:]), strict=True)
    assert (len(set(unseeded)), len(set(seeded))) == (4, 1)


# Between them, these use each one's own protobuf, RE2 and libjpeg.
USES = {
    "thaw": """
import thaw
results = thaw.load(graph).run({"jpeg": jpeg, "text": "a12"}, ["pixels", "replaced"])
assert results["pixels"].shape == (10, 13, 3) and results["replaced"] == b"a#"
""",
    "tensorflow": """
import tensorflow as tf
assert tf.io.decode_jpeg(jpeg).shape == (10, 13, 3) and tf.strings.regex_replace("a12", "[0-9]+", "#") == "a#"
""",
    "onnxruntime": """
import numpy, onnxruntime
assert onnxruntime.InferenceSession(export).run(None, {"x:0": numpy.float32([2])})[0] == -2
""",
    "torch": """
import torch
assert (torch.ones(300, 300) @ torch.ones(300, 300) == 300).all()
""",
}


@pytest.mark.parametrize("other", ["tensorflow", "onnxruntime", "torch"])
@pytest.mark.parametrize("thaw_first", [True, False])
def test_shares_a_process_with(other, thaw_first, tmp_path):
    if not importlib.util.find_spec(other):
        pytest.skip(f"{other} is not installed")
    graph = write_graph(
        tmp_path,
        placeholder("jpeg", "STRING") + node("pixels", "DecodeJpeg", "jpeg"),
        placeholder("text", "STRING"),
        node("replaced", "StaticRegexReplace", "text", pattern='s: "[0-9]+"', rewrite='s: "#"'),
        placeholder("x") + node("y", "Neg", "x"),
    )
    export = thaw.convert(graph, tmp_path / "m.onnx", inputs="x:0[1]", outputs="y")
    # RTLD_GLOBAL is the hard case: whatever comes first then offers its symbols to the rest.
    start = """
import os, sys
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
graph, export, jpeg = sys.argv[1], sys.argv[2], open(sys.argv[3], "rb").read()
"""
    uses = USES["thaw"] + USES[other] if thaw_first else USES[other] + USES["thaw"]
    image = ROOT / "tests/formats/fixtures/rgb.jpg"
    assert python(start + uses * 2 + "print('done')", graph, export, image) == "done\n"
