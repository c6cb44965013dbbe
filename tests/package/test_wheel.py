import doctest
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DEMO, ROOT, bare_environment, built, examples, run

import thaw

PACKAGE = Path(thaw.__file__).parent


def test_is_small_and_carries_its_licences():
    with zipfile.ZipFile(built("thaw_engine-*.whl")) as wheel:
        assert sum(one.compress_size for one in wheel.infolist() if "cuda" not in one.filename) < 15e6
        assert {"thaw/py.typed", "thaw/_native.pyi", "thaw/licenses/LGPL-3"} <= set(wheel.namelist())
        notice = wheel.read("thaw/licenses/NOTICE").decode()
    assert "NO LICENCE" not in notice
    assert notice.count("Debian's") > len(list(PACKAGE.glob("libs/*"))) > 0


def test_needs_only_the_basic_libraries():
    system = re.compile(r"lib(c|m|z|gcc_s|stdc\+\+)\.so\.\d$")
    for binary in [PACKAGE / "thaw", *PACKAGE.glob("_native*.so")]:
        for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary)):
            assert system.match(name) or Path(path).resolve().parent == PACKAGE.resolve() / "libs"


def test_shares_no_symbol_with_other_copies_of_its_libraries():
    (module,) = PACKAGE.glob("_native*.so")
    assert run("nm", "-Dj", "--defined-only", module).split() == ["PyInit__native"]
    # The defined ones, and the undefined ones that are not optional.
    symbols = re.findall(r" [A-Zu] (\S+)", run("nm", "-D", module, *PACKAGE.glob("libs/*")))
    for word in ("protobuf", "3re2", "jpeg_", "png_", "snappy"):
        found = [symbol for symbol in symbols if word in symbol]
        assert found and all(symbol.startswith("thaw_private_") for symbol in found)


def test_works_in_a_clean_environment(tmp_path):
    options = {"cwd": tmp_path, "env": bare_environment()}
    run(sys.executable, "-m", "venv", "--without-pip", "an env", **options)
    python, command = tmp_path / "an env/bin/python", tmp_path / "an env/bin/thaw"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", built("thaw_engine-*.whl"), **options)
    installed = json.loads(run(*pip, "list", "--format=json", **options))
    assert sorted(one["name"].replace("_", "-") for one in installed) == ["numpy", "thaw-engine"]

    assert (
        run(python, "-c", f"import thaw; print(thaw.load({str(DEMO)!r}).outputs[0].shape)", **options)
        == "(None, 10)\n"
    )
    assert thaw.__version__ in run(command, "--version", **options)
    # The program starts itself as a child for this.
    assert "p50" in run(command, "bench", DEMO, "--rounds", "1", "--seconds", "0.01", **options)


def test_a_source_install_names_the_missing_packages(tmp_path):
    command = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        tmp_path,
        ROOT,
    ]
    hidden = bare_environment(CMAKE_ARGS="-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON")
    done = subprocess.run(command, env=hidden, capture_output=True, text=True)
    assert done.returncode != 0
    assert re.search(r"sudo apt-get install [^\n#\[]*libeigen3-dev", done.stdout + done.stderr)


def test_the_manual(tmp_path, monkeypatch):
    shutil.copytree(DEMO.parent, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    session = doctest.DocTestParser().get_doctest("\n".join(examples("python.md", "pycon")), {}, "", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session)
    assert attempted > 0 and failed == 0


def test_the_ray_example(tmp_path):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", '/sbin/ip link set lo up && "$@"', "-"]
    if subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("Ray is run only in a network namespace of its own, and none can be made")
    model, boot, expected = thaw.load(DEMO), Image.open(DEMO.parent / "ankle-boot.png"), {}
    for angle in range(0, 360, 5):
        path = tmp_path / f"é {angle}.png"
        boot.rotate(angle).save(path)
        pixels = np.asarray(Image.open(path))[None, :, :, None] / 127.5 - 1
        expected[str(path)] = model(pixels)["probabilities:0"]

    traced = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=bind,connect", "-o", tmp_path / "sockets"]
    example = [sys.executable, ROOT / "examples/score_images.py", DEMO, tmp_path, "--pixels=-1..1"]
    printed = run(*isolated, *traced, *example)
    addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', (tmp_path / "sockets").read_text())
    assert addresses and set(addresses) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    rows = [json.loads(line) for line in printed.splitlines()]
    assert sorted(row["path"] for row in rows) == sorted(expected)
    for row in rows:
        assert row["class"] == expected[row["path"]].argmax()
        assert row["score"] == pytest.approx(expected[row["path"]].max(), abs=1e-5)
