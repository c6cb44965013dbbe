#!/usr/bin/env bash
# Cross-compiles the CPU back end's tests for AArch64 and runs the NEON kernels under QEMU.
set -euo pipefail
cd "$(dirname "$0")/.."

root="$PWD/build/neon/libraries"

# Debian's arm64 libraries are unpacked here, with package lists of their own, so the system stays as it is.
if [[ ! -e $root/unpacked ]]; then
  mkdir -p "$root/lists/partial"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::Lists="$root/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$root")
  # One unreachable source should not stop packages that the others have.
  "${apt[@]}" update || true
  (cd "$root" && "${apt[@]}" download libfmt-dev libfmt9 libgtest-dev libhwy-dev)
  for package in "$root"/*.deb; do dpkg-deb --extract "$package" "$root"; done
  touch "$root/unpacked"
fi

cmake --preset neon
cmake --build --preset neon --parallel "$(nproc)"
qemu-aarch64 -L /usr/aarch64-linux-gnu build/neon/cpu_test  --gtest_filter='Cpu/*' --gtest_brief=1
