#!/usr/bin/env bash
# Compiles Thaw for any x86-64 Linux with glibc 2.28 or later, and writes its wheels and archives to build/dist.
# It runs on Debian 12, and needs micromamba. After a change to environment.yml, delete build/release.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v micromamba >/dev/null || { echo "error: there is no micromamba; it is conda-forge's installer" >&2; exit 2; }
work=$PWD/build/release
toolchain=$work/toolchain debian=$work/debian tree=$work/tree
export CC=$toolchain/bin/x86_64-conda-linux-gnu-gcc CXX=$toolchain/bin/x86_64-conda-linux-gnu-g++

# conda_environment FOLDER ARGUMENT... holds conda-forge to packages for the oldest glibc.
conda_environment() {
  [[ -d $1/conda-meta ]] ||
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

conda_environment "$toolchain" --file release/environment.yml
# Debian 12's is too old to find Python's stable ABI.
conda_environment "$work/cmake" 'cmake>=3.26,<4'
PATH=$work/cmake/bin:$PATH

# From Debian come the headers that the tests compile, and three small libraries that need nothing of a new glibc.
# conda-forge's libunistring has older Unicode data, and its SentencePiece is too old or needs a newer protobuf.
scripts/unpack-packages.sh amd64 "$debian" libboost1.81-dev libcli11-dev libeigen3-dev libflatbuffers-dev \
  libgemmlowp-dev libhwy-dev libprotozero-dev libxbyak-dev nlohmann-json3-dev robin-map-dev \
  libcsv-dev libcsv3 libfarmhash-dev libfarmhash0 libminizip-dev libminizip1 source:libunistring source:sentencepiece
libraries=$debian/usr/lib/x86_64-linux-gnu
sed -i "s|^prefix=/usr$|prefix=$debian/usr|" "$libraries/pkgconfig/minizip.pc"

# enter_source NAME OPTION...
enter_source() {
  rm -rf "${work:?}/$1"
  dpkg-source --no-check --no-copy "${@:2}" --extract "$debian/$1"_*.dsc "$work/$1" >/dev/null
  cd "$work/$1"
}

[[ -e $libraries/libunistring.so ]] || (
  enter_source libunistring --skip-patches  # They would call for autotools, and change no code that runs.
  ./configure --quiet --disable-static --prefix "$debian/usr" --libdir "$libraries" CFLAGS=-O2
  make --quiet -C lib -j "$(nproc)" install >/dev/null
)
[[ -e $libraries/libsentencepiece.so ]] || (
  enter_source sentencepiece
  cmake -B build -G Ninja -DCMAKE_CXX_FLAGS=-O2 -DSPM_ENABLE_TCMALLOC=OFF
  cmake --build build --target sentencepiece
  cp src/sentencepiece_processor.h "$debian/usr/include"
  cp --no-dereference build/src/libsentencepiece.so* "$libraries"
)

mkdir -p build/dist
rm -f build/dist/*manylinux*.whl build/dist/*.tar.gz
# nanobind can use the stable ABI only from Python 3.12 on, so 3.11 has a wheel of its own.
for version in 3.11 3.12; do
  python=$work/python$version/bin/python
  conda_environment "$work/python$version" "python=$version" pip
  "$python" -m pip install --quiet --root-user-action ignore --constraint <(grep -v '\[' requirements.txt) auditwheel nanobind patchelf scikit-build-core wheel
  PKG_CONFIG_LIBDIR=$toolchain/lib/pkgconfig:$libraries/pkgconfig cmake -S . -B "$tree" -G Ninja -U '_Python*' -U 'NB_*' -U 'nanobind_*' \
    -DCMAKE_BUILD_TYPE=Release -DTHAW_TESTS=OFF -DTHAW_PORTABLE=ON -DTHAW_PYTHON_MODULE=ON -DPython_EXECUTABLE="$python" \
    -DTHAW_CUDA=OFF -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON \
    -DCMAKE_PREFIX_PATH="$toolchain;$debian/usr" -DCMAKE_IGNORE_PREFIX_PATH='/;/usr;/usr/local' \
    -DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu -DCMAKE_CXX_FLAGS="-isystem $toolchain/include -isystem $debian/usr/include" \
    -DCMAKE_{EXE,MODULE,SHARED}_LINKER_FLAGS="-L$toolchain/lib -Wl,--disable-new-dtags,-rpath,$toolchain/lib:$libraries"
  cmake --build "$tree" --parallel "$(nproc)" --target thaw_shipped thaw_python tensorflow tensorflow_framework
  PYTHONPATH=python "$python" -m release.pack wheel "$tree" build/dist
done
for package in serving-wheel archive libtensorflow; do
  PYTHONPATH=python "$python" -m release.pack "$package" "$tree" build/dist
done
