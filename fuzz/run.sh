#!/usr/bin/env bash
# run.sh TARGET SECONDS [LIBFUZZER FLAG...] runs build/fuzz/fuzz_TARGET from the project's own seeds.
# What it learns stays in build/fuzz/corpus, and an input that fails is saved in build/fuzz/findings.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$1 seconds=$2
shift 2
fixtures=tests/formats/fixtures
seeds=build/fuzz/seeds/$target corpus=build/fuzz/corpus/$target
mkdir -p "$seeds" "$corpus" build/fuzz/findings

seed() {
  for file in "$@"; do cp "$file" "$seeds/${file//\//-}"; done
}

case $target in
  graph) seed $fixtures/*/saved_model.* $fixtures/*/*.meta ;;  # And those of graph_seeds.py.
  checkpoint) seed $fixtures/*/*.index $fixtures/*/variables/*.index $fixtures/checkpoint_v1/*-of-* ;;
  value) seed $fixtures/*.{npy,png,jpg} $fixtures/arrays.npz fuzz/seeds/table.csv ;;
  keras) seed tests/keras/fixtures/{keras*,tfjs/*.json} ;;
  lambda)
    grep -o '"[A-Za-z0-9+/=]\{80,\}"' tests/keras/fixtures/bytecode.json | tr -d '"' | cat -n |
      while read -r number code; do base64 -d <<<"$code" >"$seeds/$number"; done
    ;;
  manifest) seed bench/standins.yaml fuzz/seeds/manifest.yaml ;;
  request)
    split --lines=1 fuzz/seeds/requests.jsonl "$seeds/json-"
    printf '\n\3\x1a\1F\x12\x17\n\6inputs\x12\r\10\1\x12\4\x12\2\10\2\x2d\0\0\x80\x3f' >"$seeds/predict"
    printf '\n\3\x1a\1S\x12\10\x12\6\n\1a\x12\1b' >"$seeds/classify"
    ;;
  idx)
    printf '\0\0\x0b\2\0\0\0\1\0\0\0\2abcd' >"$seeds/plain"
    gzip -c "$seeds/plain" >"$seeds/gzipped"
    ;;
  fpga)
    printf '\5\xe1\xe4\xc3\x12\0\0\0\0\xf2\x18\xe0\xa2' >"$seeds/echo"
    printf '\0\0\0\0%.0s' 1 2 3 4 >>"$seeds/echo"
    printf '\x0d\xe7\x1f\x5e' >>"$seeds/echo"
    ;;
esac

export UBSAN_OPTIONS=${UBSAN_OPTIONS:-halt_on_error=1:print_stacktrace=1}
exec "build/fuzz/fuzz_$target" -max_total_time="$seconds" -timeout=30 -malloc_limit_mb=256 \
  -max_len=65536 -close_fd_mask=2 -print_final_stats=1 -artifact_prefix="build/fuzz/findings/$target-" \
  "$@" "$corpus" "$seeds"
