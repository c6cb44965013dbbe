#!/usr/bin/env bash
# make-deb.sh BUILD DESTINATION packs what `cmake --install BUILD` gives into DESTINATION/thaw_*.deb.
# CPack is not used because it would make what any module needs, such as CUDA, a dependency of the whole.
set -euo pipefail
shopt -s extglob
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/thaw
DESTDIR=$root cmake --install "$1" --prefix /usr --strip >/dev/null
mv "$root"/usr/share/doc/thaw/{LICENSE,copyright}
mkdir -p "$root/DEBIAN" "$2"
rm -f "$2"/thaw_*.deb
touch "$work/debian/control"

needs() {
  (cd "$work" && dpkg-shlibdeps -O --ignore-missing-info -l"$root/usr/lib" "$@") | sed 's/^shlibs:Depends=//'
}

depends=$(needs "$root/usr/bin/thaw" "$root"/usr/lib/libthaw_cxx.so.*.*.* "$root/usr/lib/libthaw_sentencepiece.so")
recommends=$(needs "$root"/usr/lib/libthaw_@(download|transport).so)
cat >"$root/DEBIAN/control" <<END
Package: thaw
Version: $(pkg-config --modversion "$root/usr/lib/pkgconfig/thaw.pc")
Architecture: $(dpkg --print-architecture)
Maintainer: The Thaw project
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: $depends
Recommends: $recommends
Section: science
Priority: optional
Description: Runs TensorFlow models without TensorFlow
 The thaw command, and the libraries and headers for C and C++.
END
echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"

dpkg-deb --root-owner-group -Zgzip --build "$root" "$2"
