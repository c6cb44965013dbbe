"""The C and C++ programs of docs/c.md, built as it says against the contents of the .deb."""

import shutil

import pytest
from support import DEMO, bare_environment, built, examples, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    # The package is `cmake --install` to /usr, so this also shows that the tree can be moved.
    root = tmp_path_factory.mktemp("root")
    run("dpkg-deb", "--extract", built("thaw_*.deb"), root)
    return root / "usr"


@pytest.fixture
def project(tmp_path):
    shutil.copytree(DEMO.parent, tmp_path / "demo")
    for language, file in (("c", "classify.c"), ("cpp", "classify.cc"), ("cmake", "CMakeLists.txt")):
        (tmp_path / file).write_text(examples("c.md", language)[0])
    return tmp_path


def test_the_c_library_exports_only_its_own_names(prefix):
    symbols = run("nm", "-Dj", "--defined-only", prefix / "lib/libthaw.so").split()
    assert "thaw_model_run" in symbols and all(symbol.startswith("thaw_") for symbol in symbols)
    symbols = run("nm", "-DjC", "--defined-only", prefix / "lib/libthaw_cxx.so").splitlines()
    assert symbols and all("thaw::" in symbol for symbol in symbols)


def test_builds_with_cmake(prefix, project):
    flags = ["-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Wextra -Werror", f"-DCMAKE_PREFIX_PATH={prefix}"]
    run("cmake", "-S", project, "-B", project / "out", *flags)
    run("cmake", "--build", project / "out")
    expected = examples("c.md", "console")[0].splitlines()[-1]
    for program in ("classify_c", "classify_cxx"):
        assert run(project / "out" / program, DEMO).strip() == expected


def test_builds_with_pkg_config(prefix, project):
    lines = examples("c.md", "console")[0].splitlines()
    script = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    paths = bare_environment(
        PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"), LD_LIBRARY_PATH=str(prefix / "lib")
    )
    assert run("sh", "-ec", script, cwd=project, env=paths).splitlines() == [
        line for line in lines if line[0] != "$"
    ]


def test_the_deb_has_the_command_and_names_what_it_needs(prefix):
    assert "probabilities" in run(prefix / "bin/thaw", "inspect", DEMO)
    depends = run("dpkg-deb", "--field", built("thaw_*.deb"), "Depends")
    assert "libprotobuf" in depends and "curl" not in depends and "cuda" not in depends
