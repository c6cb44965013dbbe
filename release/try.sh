#!/usr/bin/env bash
# Installs what is in build/dist on bare systems, and runs a model with it. It needs root, for debootstrap and chroot.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/build/release/systems
instruction_sets=(baseline avx2 avx512)
picture=(-i image=/demo/ankle-boot.png --pixels 0..1 --labels /demo/labels.txt --top 1)

# bare SUITE makes $root a minimal Debian, with the demo in /demo.
bare() {
  root=$work/$1
  if [[ ! -e $root/demo ]]; then
    mkdir -p "$work"
    debootstrap --variant=minbase "$1" "$root" >/dev/null
    cp -r demo "$root"
  fi
  rm -rf "$root"/{dist,source,opt/thaw*} && cp -r build/dist "$root/dist"
}

# unpack NAME puts that archive in /opt/NAME.
unpack() {
  mkdir "$root/opt/$1" && tar -xf build/dist/"$1"-[0-9]*.tar.gz -C "$root/opt/$1" --strip-components 1
}

install_inside() {
  inside sh -c 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq "$@"' - "$@" >/dev/null
}

inside() { unshare --mount --pid --fork --mount-proc="$root/proc" chroot "$root" "$@"; }

# expect TEXT COMMAND... runs the command inside.
expect() {
  local output
  output=$(inside "${@:2}")
  [[ $output == *"$1"* ]] || { echo "error: ${*:2} printed: $output" >&2; exit 1; }
}

# A script that starts the server and asks it over loopback, with nothing but bash.
serving() {
  cat <<END
"$1" serve /demo/fashion.pb --port 18500 --rest_api_port 18501 2>/dev/null &
for _ in {1..100}; do { exec 3<>/dev/tcp/127.0.0.1/18501; } 2>/dev/null && break; sleep 0.1; done
printf 'GET /v1/models/default HTTP/1.0\r\n\r\n' >&3 && cat <&3 && kill \$! && wait \$!
END
}

try_command() {
  for set in "${instruction_sets[@]}"; do
    expect "0.9171  ankle boot" env THAW_MAX_ISA="$set" "$1" run /demo/fashion.pb "${picture[@]}"
  done
  expect '"AVAILABLE"' bash -c "$(serving "$1")"
}

try_wheels() {
  local prefix=/opt/python$1
  [[ -d $root$prefix ]] ||
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --override-channels --channel conda-forge \
      --prefix "$root$prefix" "python=$1" pip
  "$root$prefix/bin/python" -m pip install --quiet --root-user-action ignore numpy
  inside "$prefix/bin/python" -m pip uninstall --quiet --root-user-action ignore --yes thaw-engine thaw-engine-serve 2>/dev/null
  inside "$prefix/bin/python" -m pip install --quiet --root-user-action ignore --no-index --find-links /dist 'thaw-engine[serve]'
  try_command "$prefix/bin/thaw"
  expect "(3, 10) refused" "$prefix/bin/python" -c '
import numpy, thaw
model = thaw.load("/demo/fashion.pb")
print(model(numpy.zeros((3, *model.inputs[0].shape[1:]), "float32"))["probabilities:0"].shape, end=" ")
try:
    model(numpy.zeros(1, "float32"))
except thaw.InputError:
    print("refused")'
}

# The manual's programs, built with the system's own compiler in both of the manual's ways; and libtensorflow's suite.
try_libraries() {
  install_inside --no-install-recommends cmake g++ libre2-dev make pkg-config
  mkdir "$root/source" && cp -r demo tests "$root/source"
  for example in c:classify.c cpp:classify.cc cmake:CMakeLists.txt; do
    sed -n "/^\`\`\`${example%:*}\$/,/^\`\`\`/{//!p}" docs/c.md >"$root/source/${example#*:}"
  done
  inside bash -ec '
    cd /source
    export PKG_CONFIG_PATH=/opt/thaw/lib/pkgconfig:/opt/thaw-libtensorflow/lib/pkgconfig
    cc classify.c -o classify_c $(pkg-config --cflags --libs thaw)
    c++ -std=c++20 classify.cc -o classify_cxx $(pkg-config --cflags --libs thaw)
    cmake -B with-cmake -DCMAKE_PREFIX_PATH=/opt/thaw
    cmake --build with-cmake
    for program in {.,with-cmake}/classify_{c,cxx}; do $program | grep -F "probabilities:0[0] = 0.068"; done
    cc tests/package/own_re2.c -o own_re2 $(pkg-config --cflags --libs thaw) -Wl,--no-as-needed -lstdc++ -lre2
    ./own_re2 tests/package/replace.pbtxt
    cc tests/libtensorflow/suite/*.c -o suite -pthread $(pkg-config --cflags --libs tensorflow) -lm
    ./suite' >/dev/null
}

# The release has another compiler and other libraries than the tests, so its answers are checked anew.
try_corpus() {
  local corpus=../shared/corpus
  [[ -d $corpus ]] || { echo "skipped: there is no corpus in $corpus"; return; }
  mkdir -p "$work/op-cases" && tar -xf "$corpus/op-cases.tar.xz" -C "$work/op-cases"
  for set in "${instruction_sets[@]}"; do
    for cases in "$corpus"/{models,hard,wild,formats}/suite.yaml "$work/op-cases"; do
      THAW_MAX_ISA=$set "$root/opt/thaw/bin/thaw" check "$cases" --no-folding --offline --quiet
    done
  done
}

for suite in bullseye trixie; do
  bare "$suite"
  rm -f "$root"/dist/*-linux_x86_64.whl  # That of `make wheel` is for the machine that built it.
  unpack thaw
  unpack thaw-libtensorflow
  try_command /opt/thaw/bin/thaw
  for version in 3.11 3.12 3.15; do try_wheels "$version"; done
  try_libraries
  echo "Debian $(cat "$root/etc/debian_version"): the archives and the wheels work"
done
try_corpus

bare bookworm
install_inside --reinstall "/dist/$(basename build/dist/thaw_*.deb)"
try_command thaw
echo "Debian $(cat "$root/etc/debian_version"): the .deb works"
