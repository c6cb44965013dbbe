#!/usr/bin/env bash
# list-packages.sh GROUP... prints those groups of packages.txt, a package to a line.
set -euo pipefail

list="$(dirname "$0")/packages.txt"
for group in "$@"; do
  grep -qxF "[$group]" "$list" || { echo "error: $list has no group \"$group\"" >&2; exit 2; }
  awk -v plain="[$group]" -v here="[$group ${MACHINE:-$(uname -m)}]" \
    '/^\[/ { inside = $0 == plain || $0 == here; next } inside && NF && !/^#/' "$list"
done
