#!/usr/bin/env bash
# Installs what is in build/dist on bare systems, and runs a model with it. It needs root, for debootstrap and chroot.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/build/release/systems
picture=(-i image=/demo/ankle-boot.png --pixels 0..1 --labels /demo/labels.txt --top 1)

# bare SUITE makes $root a minimal Debian, with the demo in /demo.
bare() {
  root=$work/$1
  if [[ ! -e $root/demo ]]; then
    mkdir -p "$work"
    debootstrap --variant=minbase "$1" "$root" >/dev/null
    cp -r demo "$root"
  fi
  rm -rf "$root/dist" "$root/opt/thaw" && cp -r build/dist "$root/dist"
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
  expect "ankle boot" "$1" run /demo/fashion.pb "${picture[@]}"
  expect AVAILABLE bash -c "$(serving "$1")"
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

for suite in bullseye trixie; do
  bare "$suite"
  rm -f "$root"/dist/*-linux_x86_64.whl  # That of `make wheel` is for the machine that built it.
  mkdir "$root/opt/thaw" && tar -xf build/dist/thaw-*-linux-x86_64.tar.gz -C "$root/opt/thaw" --strip-components 1
  try_command /opt/thaw/bin/thaw
  for version in 3.11 3.12 3.14; do try_wheels "$version"; done
  echo "Debian $(cat "$root/etc/debian_version"): the archive and the wheels work"
done

bare bookworm
inside sh -c 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --reinstall /dist/thaw_*.deb' >/dev/null
try_command thaw
echo "Debian $(cat "$root/etc/debian_version"): the .deb works"
