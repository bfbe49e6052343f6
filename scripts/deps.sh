#!/usr/bin/env bash
# Installs the system packages that one job needs and this machine lacks. Usage: deps.sh build|package|test|fuzz|real|bench
set -euo pipefail

# Job, Debian package, and a command that succeeds where it is present, however it was installed.
# Of a|b, the first that the distribution offers is taken. One that ends in ? is left out where it is not offered.
needs='
build    make                       command -v make
build    gcc                        command -v cc
build    libc6-dev                  test -e /usr/include/stdio.h
build    cmake                      command -v cmake
build    ninja-build                command -v ninja
build    pkg-config                 command -v pkg-config
build    libuv1-dev                 pkg-config libuv
build    libssl-dev                 pkg-config openssl
build    libjansson-dev             pkg-config jansson
build    zlib1g-dev                 pkg-config zlib
build    libyaml-dev                pkg-config yaml-0.1
build    libpcre2-dev               pkg-config libpcre2-8
build    libnghttp2-dev             pkg-config libnghttp2
build    libpq-dev                  pkg-config libpq
build    libllhttp-dev|node-llhttp  pkg-config libllhttp || test -e /usr/share/llhttp/llhttp.c
build    libjs-chart.js?            test -e /usr/share/javascript/chart.js/chart.min.js
test     libcmocka-dev              pkg-config cmocka
test     python3-venv               python3 -c "import ensurepip"
test     openssl                    command -v openssl
test     curl                       command -v curl
test     clang-format-14?           command -v clang-format-14
test     clang-tidy-14?             command -v clang-tidy-14
bench    nginx-light                command -v nginx || test -x /usr/sbin/nginx
bench    haproxy                    command -v haproxy || test -x /usr/sbin/haproxy
bench    wrk                        command -v wrk
fuzz     clang                      command -v clang
fuzz     libclang-rt-dev?           ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*
fuzz     llvm                       command -v llvm-symbolizer
real     nginx-light                command -v nginx || test -x /usr/sbin/nginx
real     prometheus                 command -v prometheus && command -v promtool
real     prometheus-alertmanager    command -v prometheus-alertmanager
real     chromium?                  command -v chromium
real     git                        command -v git
real     mandoc                     command -v mandoc
real     zsh                        command -v zsh
real     fish                       command -v fish
real     systemd                    command -v systemd-analyze
real     lintian                    command -v lintian
real     openmpi-bin                command -v mpirun
real     iproute2                   command -v ip || test -x /usr/sbin/ip
package  dpkg-dev?                  command -v dpkg-shlibdeps
'

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

apt_offers() { [[ $(LC_ALL=C apt-cache policy "$1") == *Candidate:\ [0-9]* ]]; }
apt_has_lists() { [[ -n $(apt-get indextargets 'Created-By: Packages') ]]; }

# An optional package counts as missing only where it might be installed, so that no later run asks for it again.
might_install() { command -v apt-get >/dev/null && { ! apt_has_lists || apt_offers "$1"; }; }

# Prints the package to install for an entry of the table, if any.
choose() {
    local name
    if [[ $1 != *[?\|]* ]]; then
        echo "$1"
        return
    fi
    for name in ${1//[?|]/ }; do
        if apt_offers "$name"; then
            echo "$name"
            return
        fi
    done
    [[ $1 == *\? ]] || fail "this system offers none of: ${1//|/, }" "on Ubuntu, enable the universe repository"
}

wanted=${1:?usage: deps.sh build|package|test|fuzz|real|bench}
missing=()
while read -r job entry probe; do
    if [[ $job != "$wanted" ]] || eval "$probe" </dev/null >/dev/null 2>&1; then continue; fi
    if [[ $entry != *\? ]] || might_install "${entry%\?}"; then missing+=("$entry"); fi
done <<<"$needs"
((${#missing[@]})) || exit 0

names=${missing[*]//\?/}
names=${names//|/ or }
command -v apt-get >/dev/null ||
    fail "missing, by their Debian names: $names" "install your distribution's packages for these, then run make again"

as_root=(env DEBIAN_FRONTEND=noninteractive)
if (($(id -u) != 0)); then
    command -v sudo >/dev/null || fail "missing packages: $names" "there is no sudo here: run \"$0 $wanted\" as root"
    as_root=(sudo "${as_root[@]}")
fi

echo "Missing packages: $names" >&2
# One unreachable source fails the update, but need not stop the install.
"${as_root[@]}" apt-get -qq update >&2 || echo "warning: some package lists could not be refreshed" >&2
packages=()
for entry in "${missing[@]}"; do
    package=$(choose "$entry")
    [[ -z $package ]] || packages+=("$package")
done
((${#packages[@]})) || exit 0

echo "Installing with apt-get: ${packages[*]}" >&2
"${as_root[@]}" apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${packages[@]}" >/dev/null ||
    fail "apt-get could not install ${packages[*]}" "mend what it reports above, then run make again"
