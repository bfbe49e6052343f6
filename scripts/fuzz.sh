#!/usr/bin/env bash
# Runs the fuzz targets one after another. Usage, from the top folder: fuzz.sh PROGRAM SECONDS|short [TARGET...]
#
# A short run starts from the seeds and the inputs that once found a fault, and tries the same inputs every time.
# A timed one goes on from the corpus in TAILGATE_FUZZ_CORPUS, and adds to it.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C

# Target, inputs in a short run, most bytes in an input, and the sources whose quoted words make its dictionary.
targets='
sse          10000   512  format/sse
json         10000  1024  format/json_scan
items          500   512  format/json_scan
schema        2000  2048  format/json_schema*
text          2000   512  format/encoding
csv           2000   512  format/csv
values       10000   128  run/rule run/metric base/units format/spelling workload/spread
url           3000   512  net/url net/proxy base/secret
prometheus    3000   512  diagnose/server_view format/prometheus
http          3000  1024  net/http_parser net/retry_after
reply         3000  4096  llm/*
request       3000  4096  gateway/translate* gateway/inquiry
translation   3000  4096  gateway/translate_reply
models        2000   512  llm/models
dataset       1000  2048  workload/dataset*
trace         1000  1024  workload/trace* format/spelling
spans          500  4096  diagnose/span_*
run            200 16384  run/* diagnose/sketch diagnose/server_view
pool           200 16384  run/*
compare        200 16384  run/record_json run/comparison*
catalogue      500  1024  recommend/catalogue recommend/events
npy           1000   512  recommend/npy
index         1000  8192  recommend/index_file
vectors       1000 32768  recommend/vectors
embeddings    2000   512  recommend/embed_reply
cache         1000   512  recommend/embed_cache
session       2000  2048  llm/recommend recommend/filter
ranking       3000  1024  recommend/opinion
flags          500  1024  cli/*_options cli/bench_job
serve          500  2048  gateway/config* recommend/settings telemetry/alert_settings
experiment     500  2048  experiment/spec experiment/grid experiment/variant experiment/score_config
journal        300 16384  experiment/journal experiment/store experiment/result
score         1000  2048  experiment/score* experiment/judge
labels        1000  1024  experiment/judge
'

usage='usage: fuzz.sh PROGRAM SECONDS|short [TARGET...]'
program=${1:?$usage}
length=${2:?$usage}
shift 2
corpus=${TAILGATE_FUZZ_CORPUS:-build/fuzz/corpus}
found=build/fuzz/found
names=$(awk 'NF { printf "%s ", $1 }' <<<"$targets")

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 2
}
[[ $length =~ ^(short|[1-9][0-9]*)$ ]] || fail "\"$length\" is no number of seconds" "write it as in SECONDS=600"
for name; do [[ " $names" == *" $name "* ]] || fail "no target is named \"$name\"" "choose from: $names"; done

# Most targets write a file for each input, which is far quicker in memory.
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$found"

write_dictionary() {
    local source
    # shellcheck disable=SC2086 # The patterns are to be expanded.
    for source; do grep -hv '^#include' src/$source.c; done |
        { grep -oE '"[][:alnum:]_.:/<>@$[-]{2,40}"' || true; } | sort -u
    printf '"%s"\n' '\x0d\x0a' '\xef\xbb\xbf' '\x1b' '<planted>' '\\u0000' '\":null,'
}

fuzz() {
    local name=$1 runs=$2 bytes=$3 log=$found/$1.log inputs limit
    shift 3
    write_dictionary "$@" >"$scratch/dictionary"
    # In a list, since the order of a folder differs between machines.
    inputs=$(printf '%s,' tests/fuzz/{seeds,faults}/"$name"/*)
    if [[ $length == short ]]; then
        # Compared values include addresses, which differ between runs.
        limit=(-seed=1 -runs="$runs" -use_cmp=0)
    else
        mkdir -p "$corpus/$name"
        limit=(-max_total_time="$length" "$corpus/$name")
    fi
    if TAILGATE_FUZZ_TARGET=$name TMPDIR=$scratch UBSAN_OPTIONS=print_stacktrace=1 "$program" -max_len="$bytes" \
        -timeout=60 -dict="$scratch/dictionary" -seed_inputs="${inputs%,}" -artifact_prefix="$found/$name-" \
        "${limit[@]}" >"$log" 2>&1 </dev/null; then
        awk -v name="$name" '$2 == "DONE" { printf "%-12s %9d inputs %6d edges\n", name, substr($1, 2), $4 }' "$log"
    else
        grep -avE '^(#[0-9]+[[:space:]]|INFO:)' "$log" >&2
        echo "$name FAILED. To repeat it: TAILGATE_FUZZ_TARGET=$name $program FILE" >&2
        return 1
    fi
}

status=0
while read -r -a row; do
    if ((${#row[@]})) && [[ " ${*:-$names} " == *" ${row[0]} "* ]]; then fuzz "${row[@]}" || status=1; fi
done <<<"$targets"
exit $status
