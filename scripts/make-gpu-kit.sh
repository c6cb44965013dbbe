#!/usr/bin/env bash
# make-gpu-kit.sh BUILD KIT writes a folder that checks and times Thaw on another Linux, with no network.
# It holds the programs, and each library that they need but for the C library's and NVIDIA's.
set -euo pipefail
build=$1 kit=$2
most_mebibytes=50
left_to_the_host='/lib(c|m|dl|rt|pthread|resolv|cudnn|cublasLt|nvrtc)\.so'

rm -rf "$kit/bin" "$kit/lib" "$kit/bench"
mkdir -p "$kit/bin" "$kit/lib" "$kit/bench/cuda"
programs=("$build"/{thaw,devices_test,cuda_test}) libraries=("$build"/{libthaw.so.0,libthaw_cuda.so})
mapfile -t needed < <(
  ldd "${programs[@]}" "${libraries[@]}" | awk '$2 == "=>" { print $3 }' | grep -Ev "$left_to_the_host" | sort -u)
cp "${programs[@]}" "$kit/bin"
cp "${libraries[@]}" "${needed[@]}" "$kit/lib"
for file in "$kit"/{bin,lib}/*; do
  strip "$file"
  # shellcheck disable=SC2016  # The loader expands it.
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib' "$file"
done

bench=$(dirname "$0")/../bench
cp "$bench/__init__.py" "$kit/bench"
cp "$bench"/cuda/*.py "$kit/bench/cuda"
cp "$bench/cuda/run" "$kit"

size=$(du --summarize --block-size=1M "$kit" | cut -f 1)
echo "$kit has $size MiB"
((size < most_mebibytes)) || { echo "error: the kit must stay under $most_mebibytes MiB" >&2; exit 1; }
