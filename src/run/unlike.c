#include "run/unlike.h"

#include "base/alloc.h"
#include "base/units.h"
#include "format/json_scan.h"

static void add_values(tg_slice name, tg_slice a, tg_slice b, tg_buf *out) {
    const size_t most_shown = 80;
    if (!a.len || !b.len || tg_slice_eq(a, b)) return;
    tg_buf_printf(out, "%s%.*s %.*s against %.*s", out->len ? "; " : "", TG_SLICE_ARG(name),
                  TG_SLICE_ARG(tg_slice_first(a, most_shown)), TG_SLICE_ARG(tg_slice_first(b, most_shown)));
}

static void add_member(const char *object, tg_slice key, const tg_manifest *a, const tg_manifest *b, tg_buf *out) {
    add_values(key, tg_json_find(tg_manifest_member(a, object), key), tg_json_find(tg_manifest_member(b, object), key),
               out);
}

static void add_load(const tg_manifest *a, const tg_manifest *b, tg_buf *out) {
    static const char *const load[] = {"concurrency", "rate",          "stages",     "arrival",          "burstiness",
                                       "speed",       "think_time_ms", "timeout_ms", "fresh_connections"};
    for (size_t i = 0; i < TG_COUNT(load); i++) add_member("config", tg_slice_of(load[i]), a, b, out);
}

static void add_workload(const tg_manifest *a, const tg_manifest *b, bool with_paths, tg_buf *out) {
    tg_json json = tg_json_over(tg_manifest_member(a, "workload"));
    if (!tg_json_object(&json)) return;
    for (tg_slice key; tg_json_member(&json, &key); tg_json_skip(&json))
        if (with_paths || !(tg_slice_eq(key, TG_LIT("dataset")) || tg_slice_eq(key, TG_LIT("trace"))))
            add_member("workload", key, a, b, out);
}

void tg_describe_unlike_settings(const tg_manifest *a, const tg_manifest *b, tg_buf *out) {
    add_load(a, b, out);
    add_workload(a, b, true, out);
}

void tg_describe_unlike_models(const tg_manifest *a, const tg_manifest *b, tg_buf *out) {
    add_member("config", TG_LIT("model"), a, b, out);
}

static void add_shown(tg_slice name, tg_shown a, tg_shown b, tg_buf *out) {
    add_values(name, tg_slice_of(a.text), tg_slice_of(b.text), out);
}

void tg_describe_unlike_plans(const tg_manifest *a, const tg_manifest *b, tg_buf *out) {
    static const char *const config[] = {"api", "model", "requests", "duration_ms", "warmup", "max_cost"},
                             *const draws[] = {"seed", "salt", "content_digest"};
    add_shown(TG_LIT("shards"), tg_show_count(a->shard.count), tg_show_count(b->shard.count), out);
    add_shown(TG_LIT("start"), tg_show_time(a->start_at_us), tg_show_time(b->start_at_us), out);
    add_load(a, b, out);
    for (size_t i = 0; i < TG_COUNT(config); i++) add_member("config", tg_slice_of(config[i]), a, b, out);
    add_workload(a, b, false, out);
    for (size_t i = 0; i < TG_COUNT(draws); i++)
        add_values(tg_slice_of(draws[i]), tg_manifest_member(a, draws[i]), tg_manifest_member(b, draws[i]), out);
}
