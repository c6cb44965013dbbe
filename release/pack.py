"""Packs what release/build.sh has compiled.

python -m release.pack wheel|serving-wheel|archive|libtensorflow BUILD DESTINATION
"""

import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from bundle import CXX_RUNTIME, PATCHELF, bundle, libraries_of, output_of
from licences import SERVING_MODULE, copy_licences

ROOT = Path(__file__).parents[1]
PLATFORM = "manylinux_2_28_x86_64"
(VERSION,) = re.findall(r"project\(thaw VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())

# Apart from the other libraries, so that a program can have it on its search path without those.
RUNTIME = (CXX_RUNTIME, "libgcc_s.so.1")
RUNTIME_FOLDER = "lib/thaw/runtime"
LINK_RUNTIME = f"""\
get_filename_component(thaw_runtime "${{CMAKE_CURRENT_LIST_DIR}}/../../../{RUNTIME_FOLDER}" ABSOLUTE)
set_property(TARGET thaw::cxx APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${{thaw_runtime}}/{CXX_RUNTIME}")
"""

SERVING_METADATA = f"""\
Metadata-Version: 2.4
Name: thaw-engine-serve
Version: {VERSION}
Summary: The network module of `thaw serve`, with gRPC
License-Expression: Apache-2.0
Requires-Dist: thaw-engine=={VERSION}
"""


def tool(*arguments: str | Path) -> str:
    return output_of(sys.executable, "-m", *arguments)


def expect_licences(folder: Path) -> None:
    if "NO LICENCE" in (notice := (folder / "NOTICE").read_text()):
        raise SystemExit(notice)


def publish(scratch: Path, destination: Path) -> None:
    """Tags the wheel in `scratch`, if auditwheel agrees that it needs nothing newer."""
    (wheel,) = scratch.glob("*.whl")
    report = " ".join(tool("auditwheel", "show", wheel).split())
    glibc = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_x86_64"', report)
    if not glibc or int(glibc[1]) > 28:
        raise SystemExit(report)
    tool("wheel", "unpack", wheel, "--dest", scratch / "unpacked")
    for folder in scratch.glob("unpacked/*/thaw/*licenses"):
        expect_licences(folder)
    name = tool("wheel", "tags", "--platform-tag", PLATFORM, wheel).strip()
    print(shutil.move(scratch / name, destination / name))


def wheel(build: Path, scratch: Path, destination: Path) -> None:
    settings = ["cmake.source-dir=python/prebuilt", f"cmake.define.THAW_BUILD={build}"]
    settings += ["wheel.py-api=cp312"] * (sys.version_info >= (3, 12))
    options = [
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        *(f"--config-settings={one}" for one in settings),
    ]
    tool("pip", "wheel", ROOT, *options, "--wheel-dir", scratch)
    for packed in scratch.glob("*-abi3-*.whl"):
        if "thaw/_native.abi3.so" not in zipfile.ZipFile(packed).namelist():
            raise SystemExit("nanobind has not built for the stable ABI")
    publish(scratch, destination)


def serving_wheel(build: Path, scratch: Path, destination: Path) -> None:
    """It adds files to the folder of the package `thaw`."""
    package, info = scratch / "root/thaw", scratch / f"root/thaw_engine_serve-{VERSION}.dist-info"
    for folder in package, info:
        folder.mkdir(parents=True)
    module = Path(shutil.copy(build / SERVING_MODULE, package))
    copy_licences(
        [module],
        bundle([module], [], package / "serving-libs", with_runtime=True),
        package / "serving-licenses",
    )
    (info / "METADATA").write_text(SERVING_METADATA)
    (info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n")
    tool("wheel", "pack", scratch / "root", "--dest-dir", scratch)
    publish(scratch, destination)


def write_archive(root: Path, binaries: list[Path], libraries: list[Path], destination: Path) -> None:
    copy_licences(binaries, libraries, root / "share/doc/thaw/licenses")
    expect_licences(root / "share/doc/thaw/licenses")
    with tarfile.open(destination / f"{root.name}.tar.gz", "w:gz") as packed:
        packed.add(
            root, root.name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
        )
    print(packed.name)


def files_in(folder: Path, pattern: str) -> list[Path]:
    return [file for file in folder.glob(pattern) if not file.is_symlink()]


def add_link_flags(settings: Path, flags: str) -> None:
    """So that a program finds the archive's libraries, wherever that lies."""
    settings.write_text(
        settings.read_text().replace("Libs:", f"Libs: -Wl,-rpath,${{libdir}} {flags}".strip())
    )


def share_runtime(root: Path, runtime: dict[str, Path]) -> None:
    """A C++ program and Thaw must have one runtime, and the system's may be too old."""
    (root / RUNTIME_FOLDER).mkdir()
    for name, path in runtime.items():
        copy = shutil.copyfile(path, root / RUNTIME_FOLDER / name)
        output_of("strip", copy)
        output_of(PATCHELF, "--force-rpath", "--set-rpath", "$ORIGIN", copy)
    (root / RUNTIME_FOLDER / "libstdc++.so").symlink_to(CXX_RUNTIME)
    folder = f"${{prefix}}/{RUNTIME_FOLDER}"
    add_link_flags(root / "lib/pkgconfig/thaw.pc", f"-Wl,-rpath,{folder} -L{folder}")
    with (root / "lib/cmake/thaw/thaw-config.cmake").open("a") as config:
        config.write(LINK_RUNTIME)


def archive(build: Path, scratch: Path, destination: Path) -> None:
    root = scratch / f"thaw-{VERSION}-linux-x86_64"
    output_of("cmake", "--install", build, "--prefix", root)
    binaries = [root / "bin/thaw", *files_in(root, "lib/*.so*")]
    runtime = {name: path for name, path in libraries_of(*binaries).items() if name in RUNTIME}
    libraries = bundle(binaries, [], root / "lib/thaw", with_runtime=False)
    share_runtime(root, runtime)
    search_path = f"$ORIGIN/../lib:$ORIGIN/../{RUNTIME_FOLDER}"
    for binary in binaries:
        output_of(PATCHELF, "--force-rpath", "--add-rpath", search_path, binary)
    write_archive(root, binaries, [*libraries, *runtime.values()], destination)


def libtensorflow(build: Path, scratch: Path, destination: Path) -> None:
    root = scratch / f"thaw-libtensorflow-{VERSION}-linux-x86_64"
    output_of("cmake", "--install", build, "--prefix", root, "--component", "libtensorflow")
    binaries = files_in(root, "lib/*.so*")
    libraries = bundle(binaries, [], root / "lib/thaw-libtensorflow", with_runtime=True)
    add_link_flags(root / "lib/pkgconfig/tensorflow.pc", "")
    write_archive(root, binaries, libraries, destination)


PACKAGES = {
    "wheel": wheel,
    "serving-wheel": serving_wheel,
    "archive": archive,
    "libtensorflow": libtensorflow,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        PACKAGES[sys.argv[1]](Path(sys.argv[2]), Path(folder), Path(sys.argv[3]))
