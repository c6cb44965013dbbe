"""C programs that are built against TensorFlow's library and headers, and run on it and then on Thaw's."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
BINDING = ROOT / "src/bindings/tensorflow_c"
SOURCES = ROOT / "tests/libtensorflow"
REAL = Path(find_spec("tensorflow").origin).parent


def attempt(*command, cwd=ROOT, **environment):
    return subprocess.run(command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_against_tensorflow(program, *sources):
    libraries = [f"-L{REAL}", "-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
    linker = (
        ["-fuse-ld=gold"] if shutil.which("ld.gold") else []
    )  # Six times sooner, with libraries so large.
    run(
        "cc", *linker, f"-I{REAL}/include", *sources, "-o", program, *libraries, "-Wl,--allow-shlib-undefined"
    )
    return program


def on_both(*command):
    return [run(*command, LD_LIBRARY_PATH=str(folder)) for folder in (REAL, BUILD)]


def test_the_suite_passes_on_both_with_no_rebuild(tmp_path):
    suite = build_against_tensorflow(tmp_path / "suite", *SOURCES.glob("suite/*.c"))
    (real_count, real_version), (count, version) = (
        text.split(" checks passed on ") for text in on_both(suite)
    )
    assert count == real_count and "thaw" in version and "thaw" not in real_version


@pytest.fixture(scope="module")
def list_nodes(tmp_path_factory):
    return build_against_tensorflow(tmp_path_factory.mktemp("c") / "list_nodes", SOURCES / "list_nodes.c")


@pytest.mark.parametrize(
    "model", ["demo/fashion.pb", "tests/formats/fixtures/tf2", "tests/formats/fixtures/tf1_text"]
)
def test_nodes_have_tensorflows_types_and_shapes(list_nodes, model):
    real, ours = (sorted(text.splitlines()) for text in on_both(list_nodes, model))
    assert real and ours == real


def test_the_table_of_signatures_is_tensorflows():
    listed = run(sys.executable, "scripts/list-op-signatures.py")
    assert listed == (BINDING / "op_signatures.txt").read_text(), "the script says how to write it anew"


def test_it_exports_what_its_headers_declare_with_tensorflows_prototypes(tmp_path):
    headers = "".join(path.read_text() for path in BINDING.glob("include/**/*.h"))
    prototypes = re.findall(r"^TF_CAPI_EXPORT ([^;]*?(TFE?_\w+)\([^;]*;)", headers, re.MULTILINE)
    exported = run("nm", "-Dj", "--defined-only", BUILD / "libtensorflow.so.2").split()
    declared = {f"{name}@@VERS_1.0" for _, name in prototypes}
    assert set(exported) - {"VERS_1.0", "THAW_LIBTENSORFLOW"} == declared

    # C refuses a second declaration that differs from the first.
    source = tmp_path / "again.c"
    source.write_text("\n".join(['#include "tensorflow/c/eager/c_api.h"', *(text for text, _ in prototypes)]))
    run("cc", f"-I{REAL}/include", "-fsyntax-only", source)


def install(prefix):
    return attempt("cmake", "--install", BUILD, "--component", "libtensorflow", "--prefix", prefix)


def test_the_manuals_program_builds_against_an_installed_copy(tmp_path):
    for _ in ("first", "over its own"):
        assert install(tmp_path).returncode == 0
    assert (tmp_path / "lib/libthaw_sentencepiece.so").is_file()
    page = (ROOT / "docs/libtensorflow.md").read_text()
    program, transcript = (
        re.search(rf"^```{kind}\n(.*?)^```", page, re.M | re.S)[1] for kind in ("c", "console")
    )
    (tmp_path / "predict.c").write_text(program)
    (tmp_path / "model").symlink_to(ROOT / "tests/formats/fixtures/tf2")
    *commands, shown = transcript.splitlines()
    script = "\n".join(command.removeprefix("$ ") for command in commands)
    paths = {"PKG_CONFIG_PATH": f"{tmp_path}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{tmp_path}/lib"}
    assert run("sh", "-ec", script, cwd=tmp_path, **paths).strip() == shown


@pytest.mark.parametrize(
    "part",
    [
        "lib/libtensorflow.so.2.18.0",
        "lib64/libtensorflow_framework.so.1",
        "lib/pkgconfig/tensorflow.pc",
        "include/tensorflow/c/c_api.h",
    ],
)
def test_it_is_never_installed_over_tensorflows(tmp_path, part):
    prefix = tmp_path / "[brackets] are no pattern"
    (prefix / part).parent.mkdir(parents=True)
    (prefix / part).write_text("another's")
    done = install(prefix)
    assert done.returncode != 0 and "Thaw's" in done.stderr
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == [prefix / part]
    assert (prefix / part).read_text() == "another's"
