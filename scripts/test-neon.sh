#!/usr/bin/env bash
# Cross-compiles the CPU back end's tests for AArch64 and runs the NEON kernels under QEMU.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/unpack-packages.sh arm64 build/neon/libraries libfmt-dev libfmt9 libgtest-dev libhwy-dev
cmake --preset neon
cmake --build --preset neon --parallel "$(nproc)"
qemu-aarch64 -L /usr/aarch64-linux-gnu build/neon/cpu_test  --gtest_filter='Cpu/*' --gtest_brief=1
