#!/usr/bin/env bash
# Synthesises the core for the Artix-7 with Yosys, prints what it takes of an XC7A100T, and fails if that
# is too much. This is before placement and routing, so it says nothing about the clock.
set -euo pipefail
cd "$(dirname "$0")/.."
out=build/synthesis
mkdir -p $out

# With the hierarchy kept, the adder and the multiplier are each mapped once. It is flattened only to count.
# Warnings are errors, except one that Yosys's own block RAM templates cause.
yosys -q -w "Resizing cell port .*[.](lines|words)[.]" -e . -l $out/yosys.log -p "
  read_verilog $(echo hardware/rtl/*.v)
  synth_xilinx -family xc7 -top thaw_core -noiopad -noclkbuf
  flatten
  check -assert
  tee -q -o $out/cells.txt stat"

awk -f hardware/fit.awk $out/cells.txt
