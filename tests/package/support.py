"""Small graphs as text, child processes, and the examples in the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "demo/fashion.pb"
COUNTER = ROOT / "tests/library/counter.pbtxt"
TF2 = ROOT / "tests/formats/fixtures/tf2"


def node(name, op, *inputs, **attributes):
    fields = [f'input: "{source}"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def placeholder(name, dtype="FLOAT"):
    return node(name, "Placeholder", dtype=f"type: DT_{dtype}")


def constant(name, value):
    tensor = f"tensor {{ dtype: DT_DOUBLE double_val: {value} }}"
    return node(name, "Const", dtype="type: DT_DOUBLE", value=tensor)


def identity(dtype):
    return placeholder("x", dtype) + node("y", "Identity", "x")


def write_graph(folder, *nodes):
    path = folder / "graph.pbtxt"
    path.write_text("".join(nodes))
    return path


def run(*command, **options):
    """Returns what it printed. A hang or a failure fails the test."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(program, *arguments, **options):
    return run(sys.executable, "-c", program, *arguments, **options)


def bare_environment(**added):
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | added


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


def built(pattern):
    return max((ROOT / "build/dist").glob(pattern), key=os.path.getmtime)
