#!/usr/bin/env bash
# Packs what install.sh installs as a tarball and, where Debian's tools are there, as a .deb. Prints their paths.
# Usage: package.sh BINARY FOLDER
set -euo pipefail
umask 022

binary=${1:?usage: package.sh BINARY FOLDER} out=${2:?usage: package.sh BINARY FOLDER}
here=$(cd "$(dirname "$0")" && pwd)
version=$("$binary" --version)
version=${version#tailgate }
# The last commit's time stands on every file, so that packing twice gives the same bytes.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$here" log -1 --format=%ct 2>/dev/null || date +%s)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pack_tarball() {
    local name
    name=tailgate-$version-linux-$(uname -m)
    "$here/install.sh" "$binary" "$work/$name"
    tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" |
        gzip -9n >"$out/$name.tar.gz"
    echo "$out/$name.tar.gz"
}

# dpkg-shlibdeps works only inside a source package.
needed_libraries() {
    touch "$work/debian/control"
    (cd "$work" && dpkg-shlibdeps -O debian/tailgate/usr/bin/tailgate) | sed 's/^shlibs:Depends=//'
}

follow_debian_policy() {
    local share=$1/usr/share
    gzip -9n "$share/man/man1/tailgate.1"
    mv "$share/zsh/site-functions" "$share/zsh/vendor-completions"
    ln -sf ../../common-licenses/Apache-2.0 "$share/doc/tailgate/LICENSE"
    printf 'tailgate (%s) stable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' "$version" "$version" \
        "$(sed -n 's/^Maintainer: //p' "$here/control")" "$(date -Rud "@$SOURCE_DATE_EPOCH")" |
        gzip -9n >"$share/doc/tailgate/changelog.gz"
}

pack_deb() {
    local root=$work/debian/tailgate architecture depends size
    architecture=$(dpkg --print-architecture)
    "$here/install.sh" "$binary" "$root/usr"
    follow_debian_policy "$root"
    size=$(du -sk --apparent-size "$root" | cut -f1)
    mkdir "$root/DEBIAN"
    depends=$(needed_libraries)
    sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$size/; s/@DEPENDS@/$depends/" \
        "$here/control" >"$root/DEBIAN/control"
    (cd "$root" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    dpkg-deb --root-owner-group --build "$root" "$out/tailgate_${version}_$architecture.deb" >/dev/null
    echo "$out/tailgate_${version}_$architecture.deb"
}

mkdir -p "$out"
rm -f "$out"/tailgate_*.deb "$out"/tailgate-*.tar.gz # So that a pattern finds only this version.
pack_tarball
if command -v dpkg-shlibdeps >/dev/null; then
    pack_deb
else
    echo "warning: no .deb was made, since dpkg-shlibdeps is missing" >&2
fi
