"""Gathers the licences of the software that a package of Thaw's includes."""

import json
import platform
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

# The Debian packages whose headers put code into Thaw's own files.
COMPILED_IN = [
    "libcli11-dev",
    "libeigen3-dev",
    "libflatbuffers-dev",
    "libgemmlowp-dev",
    "libhwy-dev",
    "libprotozero-dev",
    "nlohmann-json3-dev",
    "robin-map-dev",
    *(["libxbyak-dev"] if platform.machine() == "x86_64" else []),
]

SERVING_MODULE = "libthaw_transport.so"

NOTICE = """\
Thaw is under the Apache License 2.0, which is in the file LICENSE.

It includes the software below, and each one's licence is in the file or folder of its name.
The source of a Debian package is at https://snapshot.debian.org/package/SOURCE/VERSION/, and the recipe of a
conda-forge package, which names its source, is in that package.

"""

# For a package that has the engine, and not only its server.
ENGINE_NOTICE = """\
libcsv, libexif and libunistring are under the LGPL. To use another build of one, copy it over its file.
This software is based in part on the work of the Independent JPEG Group.

"""

COMMON_LICENCES = Path("/usr/share/common-licenses")


def output_if_any(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""


def package_of(pattern: str) -> str:
    return output_if_any("dpkg-query", "--search", pattern).partition(":")[0]


def copy_debian_licence(package: str, folder: Path) -> str | None:
    """Returns the package's line in the notice, as the next one does."""
    file = Path("/usr/share/doc", package, "copyright")
    if not file.exists():
        return None
    text = file.read_text(encoding="utf-8")
    (folder / package).write_text(text, encoding="utf-8")
    for name in set(re.findall(r"/usr/share/common-licenses/([\w.+-]*\w)", text)):
        if (common := COMMON_LICENCES / name).exists():
            shutil.copyfile(common, folder / name)
    source = output_if_any(
        "dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}\n", package
    )
    return f"{package}: Debian's {source.splitlines()[0]}"


def conda_prefix_of(library: Path) -> Path | None:
    prefix = library.resolve().parents[1]
    return prefix if (prefix / "conda-meta").exists() else None


def copy_conda_licence(library: Path, prefix: Path, folder: Path) -> str | None:
    for record in (json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")):
        if f"lib/{library.name}" not in record["files"]:
            continue
        unpacked = Path(record["extracted_package_dir"])
        texts = [
            file
            for place in ("info", "share")
            for file in (unpacked / place / "licenses").rglob("*")
            if file.is_file()
        ]
        (folder / record["name"]).mkdir(exist_ok=True)
        for text in texts:
            shutil.copyfile(text, folder / record["name"] / text.name)
        if record["license"].startswith("GPL-3"):  # GCC's runtime comes with only its exception to that.
            shutil.copy(COMMON_LICENCES / "GPL-3", folder / record["name"])
        if texts:
            return "{name}: conda-forge's {version} ({build}), {license}".format_map(record)
    return None


def copy_library_licence(library: Path, folder: Path) -> str | None:
    if prefix := conda_prefix_of(library):
        return copy_conda_licence(library, prefix, folder)
    package = package_of(f"*/{library.name}")
    return copy_debian_licence(package, folder) if package else None


def copy_nanobind_licence(folder: Path) -> str:
    nanobind = metadata.distribution("nanobind")
    (folder / "nanobind").write_text(
        "\n".join(file.read_text() for file in nanobind.files or [] if file.name == "LICENSE")
    )
    return f"nanobind: {nanobind.version} from PyPI"


def copy_licences(binaries: list[Path], libraries: list[Path], folder: Path) -> None:
    """For what is compiled into Thaw's own binaries, and the libraries that go with them."""
    folder.mkdir(parents=True)
    names = [binary.name for binary in binaries]
    has_engine = names != [SERVING_MODULE]
    shutil.copy(Path(__file__).parents[1] / "LICENSE", folder)
    packages = COMPILED_IN * has_engine
    if SERVING_MODULE in names:
        packages.append(package_of("/usr/include/boost/version.hpp") or "Boost")
    found = {package: copy_debian_licence(package, folder) for package in packages}
    found |= {library.name: copy_library_licence(library.resolve(), folder) for library in libraries}
    lines = {
        line or f"{name}: NO LICENCE WAS FOUND. Add it before passing this on" for name, line in found.items()
    }
    if any(name.startswith("_native") for name in names):
        lines.add(copy_nanobind_licence(folder))
    if "libthaw_cuda.so" in names:
        lines.add("NVIDIA's CUDA runtime: in libthaw_cuda.so, under https://docs.nvidia.com/cuda/eula/")
    if not all(found.values()):
        print(
            "warning: no licence was found for", *(name for name in found if not found[name]), file=sys.stderr
        )
    (folder / "NOTICE").write_text(
        NOTICE + ENGINE_NOTICE * has_engine + "".join(f"{line}\n" for line in sorted(lines))
    )
