#!/usr/bin/env bash
# unpack-packages.sh [--with-dependencies] ARCHITECTURE ROOT PACKAGE... unpacks Debian's packages under ROOT.
# It keeps package lists of its own, so the system stays as it is. source:NAME only fetches that package's source.
set -euo pipefail
with_dependencies=false
[[ $1 != --with-dependencies ]] || { with_dependencies=true; shift; }
architecture=$1 root=$2
shift 2
[[ $(cat "$root/unpacked" 2>/dev/null) != "$*" ]] || exit 0

mkdir -p "$root/lists/partial" "$root/sources"
cd "$root"
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
  [[ -f $list ]] || continue
  sed -E 's/^Types: deb$/& deb-src/; s/^deb (.*)/&\ndeb-src \1/' "$list" >"sources/${list##*/}"
done
apt=(apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
  -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD")
[[ $* != *source:* ]] || apt+=(-o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/sources")
# One unreachable source should not stop packages that the others have.
"${apt[@]}" update || true

rm -f ./*.deb
if $with_dependencies; then
  "${apt[@]}" -o Dir::Cache::Archives="$PWD" satisfy --download-only --no-install-recommends "$@"
else
  for package in "$@"; do
    if [[ $package == source:* ]]; then "${apt[@]}" source --download-only "${package#source:}"; else "${apt[@]}" download "$package"; fi
  done
fi
for archive in *.deb; do dpkg-deb --extract "$archive" .; done
# An absolute link would lead out of ROOT.
find . -lname '/*' -exec sh -c 'ln -sfnr "$PWD$(readlink "$1")" "$1"' - {} \;
echo "$*" >unpacked
