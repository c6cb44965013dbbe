#!/usr/bin/env bash
# clang-tidy.sh BUILD JOBS FILE... lints the files, each as part of its unity build if it has one. Most of
# clang-tidy's time goes on the libraries' headers, which it then reads only once.
set -euo pipefail
build=$1 jobs=$2
shift 2

units=$(grep -o '/[^" ]*/unity_[a-z_0-9]*_cxx\.cxx"' "$build/compile_commands.json" | tr -d '"' | sort -u)
covered=$(xargs cat <<<"$units" | sed -n "s|^#include \"$PWD/\(.*\)\"|\1|p")
# Where CUDA is missing, so are the headers that these files need.
grep -q thaw_cuda_toolkit "$build/compile_commands.json" || covered+=$'\n'$(ls src/backends/cuda/toolkit/*.cc)

{ echo "$units"; printf '%s\n' "$@" | grep -vxF "$covered"; } |
  xargs -P "$jobs" -n 1 clang-tidy-19 -p "$build" --quiet --config-file .clang-tidy
