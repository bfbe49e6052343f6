#!/usr/bin/env bash
# Prints the path of a program of which the tests or the benchmark need one version. Where the machine lacks it, it is
# installed from conda-forge, or from PyPI, into the user's cache.
# Usage: program.sh NAME
set -euo pipefail

program=${1:-} source=conda-forge
cache=${XDG_CACHE_HOME:-$HOME/.cache}
case $program in
llama-server)
    own=${TAILGATE_LLAMA_SERVER:-} remedy='set TAILGATE_LLAMA_SERVER to your own build'
    folder=llama.cpp-9222 packages=('llama.cpp=9222=cpu*') size='1 GB'
    ;;
ollama)
    own=${TAILGATE_OLLAMA:-} remedy='set TAILGATE_OLLAMA to your own build'
    folder=ollama-0.24.0 packages=('ollama=0.24.0=cpu*') size='50 MB'
    ;;
postgres)
    own=${TAILGATE_POSTGRES:-} remedy='set TAILGATE_POSTGRES to your own postgres, with pgvector'
    folder=pgvector-0.8.1 packages=(pgvector=0.8.1 postgresql=18) size='150 MB'
    # It refuses to run as root, and no other user can read root's cache.
    if (($(id -u) == 0)); then cache=/var/cache && umask 022; fi
    ;;
mlflow)
    own=${TAILGATE_MLFLOW:-} source=PyPI
    folder=mlflow-3.18.2 packages=(mlflow==3.18.2) size='700 MB'
    ;;
litellm)
    own=${TAILGATE_LITELLM:-} source=PyPI
    folder=litellm-1.108.22 packages=('litellm[proxy]==1.108.22') size='700 MB'
    ;;
aiperf)
    own=${TAILGATE_AIPERF:-} source=PyPI
    folder=aiperf-0.13.0 packages=(aiperf==0.13.0) size='1 GB'
    ;;
guidellm)
    own=${TAILGATE_GUIDELLM:-} source=PyPI
    folder=guidellm-0.8.1 packages=('guidellm[perf]==0.8.1') size='6 GB'
    ;;
vllm)
    own=${TAILGATE_VLLM:-} source=PyPI
    folder=vllm-0.35.0 packages=(vllm==0.35.0 pandas) size='8 GB'
    ;;
actionlint)
    own=$(command -v actionlint || true) remedy='put actionlint on the PATH'
    folder=actionlint-1.7 packages=(actionlint=1.7 shellcheck) size='50 MB'
    ;;
clang-format | clang-tidy)
    own=$(command -v "$program-14" || true) remedy="put $program-14 on the PATH"
    folder=clang-14 packages=(clang-tools=14 clang-14=14) size='350 MB'
    ;;
*)
    echo "usage: program.sh NAME" >&2
    echo "names:" llama-server ollama postgres mlflow litellm aiperf guidellm vllm \
        actionlint clang-format clang-tidy >&2
    exit 2
    ;;
esac

if [[ -n $own ]]; then
    echo "$own"
    exit
fi

prefix=$cache/tailgate/$folder
if [[ ! -e $prefix/.complete ]]; then
    if [[ $source == conda-forge ]] && ! command -v micromamba >/dev/null; then
        echo "error: $program is installed with micromamba, which is not on the PATH" >&2
        echo "hint: install micromamba, or $remedy" >&2
        exit 1
    fi
    echo "Installing $folder from $source into $prefix (about $size)" >&2
    rm -rf "$prefix"
    if [[ $source == PyPI ]]; then
        python3 -m venv "$prefix"
        "$prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile "${packages[@]}" >&2
    else
        micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "${packages[@]}" >&2
    fi
    touch "$prefix/.complete"
fi
echo "$prefix/bin/$program"
