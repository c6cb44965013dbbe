#!/usr/bin/env bash
# install-packages.sh GROUP... installs what is missing from those groups of packages.txt.
set -euo pipefail

packages=$("$(dirname "$0")/list-packages.sh" "$@")
mapfile -t wanted <<<"$packages"

if ! command -v apt-get >/dev/null; then
  echo "note: this system has no apt, so nothing is installed; it needs its own form of: ${wanted[*]}" >&2
  exit 0
fi

missing=()
for package in "${wanted[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status} ' ${package//|/} 2>/dev/null || true)
  [[ " $status" == *" installed "* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing: ${missing[*]}" >&2
as_root=()
if ((EUID != 0)); then
  command -v sudo >/dev/null || { echo "error: there is no sudo; install those packages as root" >&2; exit 2; }
  as_root=(sudo)
fi
# One unreachable source should not stop packages that the others have.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get satisfy -qq --no-install-recommends "${missing[@]}"
