#!/usr/bin/env bash
# Puts the program, its manual and its completions under a prefix, or takes them away.
# Usage: install.sh BINARY PREFIX, or install.sh --remove PREFIX
set -euo pipefail
umask 022

binary=${1:?usage: install.sh BINARY|--remove PREFIX} prefix=${2:?usage: install.sh BINARY|--remove PREFIX}
prefix=${prefix/#\~\//$HOME/} # Only bash expands it in PREFIX=~/.local.
source=$(dirname "$0")/..
manual=$prefix/share/doc/tailgate
# By the flag of `tailgate help` that prints each.
declare -A printed=(
    [man]=$prefix/share/man/man1/tailgate.1
    [bash]=$prefix/share/bash-completion/completions/tailgate
    [zsh]=$prefix/share/zsh/site-functions/_tailgate
    [fish]=$prefix/share/fish/vendor_completions.d/tailgate.fish
)

if [[ $binary == --remove ]]; then
    rm -rf "$prefix/bin/tailgate" "${printed[@]}" "$manual"
    exit
fi

if ! mkdir -p "$prefix/bin" || [[ ! -w $prefix/bin ]]; then
    printf 'error: cannot write to %s\nhint: use sudo, or a prefix of your own: make install PREFIX=~/.local\n' "$prefix" >&2
    exit 1
fi
install -m 755 "$binary" "$prefix/bin/tailgate"
strip --remove-section=.comment "$prefix/bin/tailgate"
for form in "${!printed[@]}"; do
    mkdir -p "$(dirname "${printed[$form]}")"
    "$binary" help "--$form" >"${printed[$form]}"
done

rm -rf "$manual" # A page that this version lacks must not stay behind.
mkdir -p "$manual"
cp -R --no-preserve=mode "$source"/{README.md,LICENSE,packaging/copyright,docs,deploy} "$manual"
