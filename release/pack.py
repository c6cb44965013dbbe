"""Packs what release/build.sh has compiled.

python -m release.pack wheel|serving-wheel|archive BUILD DESTINATION
"""

import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from bundle import PATCHELF, SERVING_MODULE, SYSTEM, bundle, libraries_of, output_of
from licences import copy_licences

ROOT = Path(__file__).parents[1]
PLATFORM = "manylinux_2_28_x86_64"
(VERSION,) = re.findall(r"project\(thaw VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())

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
        bundle([module], [], package / "serving-libs", is_portable=True),
        package / "serving-licenses",
    )
    (info / "METADATA").write_text(SERVING_METADATA)
    (info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n")
    tool("wheel", "pack", scratch / "root", "--dest-dir", scratch)
    publish(scratch, destination)


def archive(build: Path, scratch: Path, destination: Path) -> None:
    """Its libraries keep their names and symbols: a C++ program and Thaw must share one runtime."""
    root = scratch / f"thaw-{VERSION}-linux-x86_64"
    output_of("cmake", "--install", build, "--prefix", root, "--strip")
    binaries = [root / "bin/thaw", *(file for file in root.glob("lib/*.so*") if not file.is_symlink())]
    libraries = {
        name: path
        for name, path in libraries_of(*binaries).items()
        if not name.startswith("libthaw") and (name.startswith("libgcc_s") or not SYSTEM.match(name))
    }
    (root / "lib/thaw").mkdir()
    for name, path in libraries.items():
        copy = shutil.copyfile(path, root / "lib/thaw" / name)
        output_of("strip", copy)
        output_of(PATCHELF, "--force-rpath", "--set-rpath", "$ORIGIN", copy)
    for binary in binaries:
        output_of(PATCHELF, "--force-rpath", "--set-rpath", "$ORIGIN/../lib:$ORIGIN/../lib/thaw", binary)
    copy_licences(binaries, list(libraries.values()), root / "share/doc/thaw/licenses")
    expect_licences(root / "share/doc/thaw/licenses")
    with tarfile.open(destination / f"{root.name}.tar.gz", "w:gz") as packed:
        packed.add(
            root, root.name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
        )
    print(packed.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pack = {"wheel": wheel, "serving-wheel": serving_wheel, "archive": archive}[sys.argv[1]]
        pack(Path(sys.argv[2]), Path(folder), Path(sys.argv[3]))
