"""bundle.py FOLDER [--portable] makes the package in that folder independent of its libraries.

It copies them in, with their licences. auditwheel does that too, but only to a finished wheel, so not under
`pip install .`, and it leaves the symbols as they are. Here they get a prefix: otherwise the protobuf, RE2 or
libjpeg of a framework that was loaded with RTLD_GLOBAL would be called in place of Thaw's.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from licences import SERVING_MODULE, conda_prefix_of, copy_licences

# Every Linux with Python has these.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|z))\.so")

# It has this too, but perhaps too old a one, so a portable package brings its own.
CXX_RUNTIME = "libstdc++.so.6"

# Under the LGPL, so their symbols stay as they are and a user can put another build in their place.
REPLACEABLE = re.compile(r"lib(csv|exif|unistring)\.so")

# pip may have installed it in an environment that is not activated.
PATCHELF = shutil.which("patchelf", path=sysconfig.get_path("scripts")) or "patchelf"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(*binaries: Path) -> dict[str, Path]:
    """By soname, with those that they need in turn."""
    return {
        name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", *binaries))
    }


def symbols_of(*libraries: Path) -> set[str]:
    listing = output_of("nm", "--dynamic", "--defined-only", "--portability", *libraries)
    # Those of type A name versions, and are not looked up.
    return set(re.findall(r"^([^@\s]+)\S* [^A] ", listing, re.MULTILINE))


def private_name(soname: str) -> str:
    return "libthaw-" + soname.removeprefix("lib")


def relink(binary: Path, sonames: set[str], renames: Path, search_path: str, keeps_paths: bool) -> None:
    needed = sonames & set(output_of(PATCHELF, "--print-needed", binary).split())
    for soname in sorted(needed):
        output_of(PATCHELF, "--replace-needed", soname, private_name(soname), binary)
    output_of(PATCHELF, "--rename-dynamic-symbols", renames, binary)
    output_of(PATCHELF, "--force-rpath", "--add-rpath" if keeps_paths else "--set-rpath", search_path, binary)


def rename_runtime_versions(binary: Path) -> None:
    """auditwheel takes these for needs of the system's C++ library, whichever file they are asked of."""
    contents = binary.read_bytes()
    binary.write_bytes(contents.replace(b"GLIBCXX_3.", b"THAWCXX_3.").replace(b"CXXABI_", b"THAWAB_"))


def forget_prefix(copy: Path, prefix: Path) -> None:
    """conda writes its folder into libraries, and OpenSSL would read a config there on the user's machine."""
    name = bytes(prefix)
    copy.write_bytes(copy.read_bytes().replace(name, b"/dev/null".ljust(len(name), b"/")))


def bundle(engines: list[Path], modules: list[Path], folder: Path, with_runtime: bool) -> list[Path]:
    """Copies what the engines need to a folder near them, and returns the originals."""
    needed = {name: path for name, path in libraries_of(*engines).items() if not name.startswith("libthaw")}
    bundled = {
        name: path
        for name, path in needed.items()
        if not SYSTEM.match(name) and (with_runtime or name != CXX_RUNTIME)
    }
    symbols = symbols_of(*(path for name, path in bundled.items() if not REPLACEABLE.match(name)))
    symbols -= symbols_of(*(path for name, path in needed.items() if name not in bundled))

    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        renames = Path(scratch, "renames")
        renames.write_text("".join(f"{symbol} thaw_private_{symbol}\n" for symbol in sorted(symbols)))
        for soname, path in bundled.items():
            copy = Path(shutil.copyfile(path, folder / private_name(soname)))
            output_of("strip", copy)
            if prefix := conda_prefix_of(path):
                forget_prefix(copy, prefix)
            output_of(PATCHELF, "--set-soname", copy.name, copy)
            relink(copy, set(bundled), renames, "$ORIGIN", keeps_paths=False)
        for binary in engines + modules:
            output_of("strip", binary)
            search_path = f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"
            relink(binary, set(bundled), renames, search_path, keeps_paths=binary in modules)
    if with_runtime:
        for binary in [*engines, *folder.iterdir()]:
            rename_runtime_versions(binary)
    return list(bundled.values())


def bundle_package(package: Path, is_portable: bool) -> None:
    """The libraries of what no model needs to run, such as libcurl, are left to the system."""
    if is_portable:
        (package / SERVING_MODULE).unlink()  # It has a wheel of its own.
    engines = [package / "thaw", package / "libthaw_sentencepiece.so", *package.glob("_native*.so")]
    modules = [module for module in package.glob("libthaw_*.so") if module not in engines]
    libraries = bundle(engines, modules, package / "libs", with_runtime=is_portable)
    copy_licences([*engines, *modules], libraries, package / "licenses")


if __name__ == "__main__":
    bundle_package(Path(sys.argv[1]), "--portable" in sys.argv[2:])
