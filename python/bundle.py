"""bundle.py FOLDER makes the package in that folder independent of the libraries that it was built with.

It copies them in, with their licences. auditwheel does that too, but only to a finished wheel, so not under
`pip install .`, and it leaves the symbols as they are. Here they get a prefix: otherwise the protobuf, RE2 or
libjpeg of a framework that was loaded with RTLD_GLOBAL would be called in place of Thaw's.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

# Every Linux with Python has these.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z))\.so")

# Under the LGPL, so their symbols stay as they are and a user can put another build in their place.
REPLACEABLE = re.compile(r"lib(csv|exif|unistring)\.so")

# The Debian packages whose headers put code into Thaw's own files.
COMPILED_IN = [
    "libcli11-dev",
    "libeigen3-dev",
    "libflatbuffers-dev",
    "libgemmlowp-dev",
    "libhwy-dev",
    "libprotozero-dev",
    "libxbyak-dev",
    "nlohmann-json3-dev",
]

NOTICE = """\
Thaw includes the software below, and each one's licence is in the file of its name.
The source of a Debian package is at https://snapshot.debian.org/package/SOURCE/VERSION/.

libcsv, libexif and libunistring are under the LGPL. To use another build of one, copy it over its file in
../libs.

"""

# pip may have installed it in an environment that is not activated.
PATCHELF = shutil.which("patchelf", path=sysconfig.get_path("scripts")) or "patchelf"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(binary: Path) -> dict[str, Path]:
    """By soname, with those that they need in turn."""
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", binary))}


def symbols_of(*libraries: Path) -> set[str]:
    listing = output_of("nm", "--dynamic", "--defined-only", "--portability", *libraries)
    # Those of type A name versions, and are not looked up.
    return set(re.findall(r"^([^@\s]+)\S* [^A] ", listing, re.MULTILINE))


def private_name(soname: str) -> str:
    return "libthaw-" + soname.removeprefix("lib")


def relink(binary: Path, sonames: set[str], renames: Path, search_path: str) -> None:
    needed = sonames & set(output_of(PATCHELF, "--print-needed", binary).split())
    for soname in sorted(needed):
        output_of(PATCHELF, "--replace-needed", soname, private_name(soname), binary)
    output_of(PATCHELF, "--rename-dynamic-symbols", renames, binary)
    output_of(PATCHELF, "--force-rpath", "--add-rpath", search_path, binary)


def bundle(package: Path) -> list[Path]:
    """Returns the libraries that it copied. What no model needs to run, such as libcurl, is left out."""
    engines = [package / "thaw", package / "libthaw_sentencepiece.so", *package.glob("_native*.so")]
    modules = [module for module in package.glob("libthaw_*.so") if module not in engines]
    needed = {name: path for engine in engines for name, path in libraries_of(engine).items()}
    bundled = {name: path for name, path in needed.items() if not SYSTEM.match(name)}
    symbols = symbols_of(*(path for name, path in bundled.items() if not REPLACEABLE.match(name)))
    symbols -= symbols_of(*(path for name, path in needed.items() if name not in bundled))

    (package / "libs").mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        renames = Path(scratch, "renames")
        renames.write_text("".join(f"{symbol} thaw_private_{symbol}\n" for symbol in sorted(symbols)))
        for soname, path in bundled.items():
            copy = Path(shutil.copyfile(path, package / "libs" / private_name(soname)))
            output_of(PATCHELF, "--set-soname", copy.name, copy)
            relink(copy, set(bundled), renames, "$ORIGIN")
        for binary in engines + modules:
            output_of("strip", binary)
            relink(binary, set(bundled), renames, "$ORIGIN/libs")
    return list(bundled.values())


def debian_package_of(library: Path) -> str | None:
    query = ["dpkg-query", "--search", f"*/{library.resolve().name}"]
    found = subprocess.run(query, capture_output=True, text=True) if shutil.which(query[0]) else None
    return found.stdout.partition(":")[0] if found and found.returncode == 0 else None


def copy_debian_licence(package: str, folder: Path) -> str:
    """Returns the package's line in the notice."""
    text = Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
    (folder / package).write_text(text, encoding="utf-8")
    for name in set(re.findall(r"/usr/share/common-licenses/([\w.+-]*\w)", text)):
        if (common := Path("/usr/share/common-licenses", name)).exists():
            shutil.copyfile(common, folder / name)
    source = output_of("dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}\n", package)
    return f"{package}: Debian's {source.splitlines()[0]}"


def copy_licences(libraries: list[Path], folder: Path) -> None:
    folder.mkdir()
    nanobind = metadata.distribution("nanobind")
    texts = [file.read_text() for file in nanobind.files or [] if file.name == "LICENSE"]
    # Its hash table has the licence only in its headers.
    robin_map = Path(str(nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")))
    (folder / "nanobind").write_text("\n".join([*texts, robin_map.read_text().partition("*/")[0]]))
    lines = [f"nanobind: {nanobind.version} from PyPI, with tsl::robin_map"]
    if (folder.parent / "libthaw_cuda.so").exists():
        lines.append("NVIDIA's CUDA runtime: in libthaw_cuda.so, under https://docs.nvidia.com/cuda/eula/")

    for package in [debian_package_of(library) or library.name for library in libraries] + COMPILED_IN:
        if Path("/usr/share/doc", package, "copyright").exists():
            lines.append(copy_debian_licence(package, folder))
        else:
            lines.append(f"{package}: NO LICENCE WAS FOUND. Add it before passing this wheel on")
            print("warning:", lines[-1], file=sys.stderr)
    (folder / "NOTICE").write_text(NOTICE + "".join(f"{line}\n" for line in sorted(lines)))


if __name__ == "__main__":
    copy_licences(bundle(Path(sys.argv[1])), Path(sys.argv[1], "licenses"))
