#!/usr/bin/env bash
# Cross-compiles for AArch64 and runs the tests under QEMU. With `kernels`, only those of the NEON kernels.
set -euo pipefail
cd "$(dirname "$0")/.."

export QEMU_LD_PREFIX=$PWD/build/aarch64/sysroot
mapfile -t libraries < <(MACHINE=aarch64 scripts/list-packages.sh build serve test | grep -e '-dev$' | grep -v mpi)
scripts/unpack-packages.sh --with-dependencies arm64 "$QEMU_LD_PREFIX" "${libraries[@]}" libstdc++6
cmake --preset aarch64

if [[ ${1:-} == kernels ]]; then
  cmake --build build/aarch64 --parallel "${JOBS:-$(nproc)}" --target cpu_test
  exec qemu-aarch64 build/aarch64/cpu_test --gtest_filter='Cpu/*' --gtest_brief=1
fi

cmake --build build/aarch64 --parallel "${JOBS:-$(nproc)}"
# Debian 12's QEMU aborts if a forked process starts a thread.
if [[ $(qemu-aarch64 --version) == *"version 7."* ]]; then
  export GTEST_FILTER=-SharedPlan.RunsAfterAFork
  echo "note: SharedPlan.RunsAfterAFork needs a newer QEMU, and is skipped" >&2
fi
# Tests start the command, so Linux must know to give it to QEMU. From 6.7 on, a namespace can have that rule to itself.
rule=":aarch64:M:18:\\xb7\\x00::$(command -v qemu-aarch64):"
# CUDA is not built for AArch64, so its emulator is left out.
unshare --user --map-root-user --mount sh -ec '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  printf %s "$1" >/proc/sys/fs/binfmt_misc/register
  exec ctest --test-dir build/aarch64 --parallel "$2" --output-on-failure --exclude-regex cuda' - "$rule" "${JOBS:-$(nproc)}"
