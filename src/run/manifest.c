#include "run/manifest.h"

#include <math.h>
#include <stdlib.h>

#include "format/json_members.h"
#include "format/json_write.h"

const char *const tg_run_state_names[] = {"complete",    "running",    "interrupted", "aborted",
                                          "not_started", "cost_limit", "incomplete",  NULL};
const char *const tg_inconclusive_policy_names[] = {"inconclusive", "pass", "fail", NULL};

void tg_manifest_init(tg_manifest *manifest) {
    *manifest = (tg_manifest){.confidence = 0.95,
                              .cpu_share = NAN,
                              .threads = TG_UNKNOWN,
                              .start_at_us = TG_UNKNOWN,
                              .late_ns = TG_UNKNOWN,
                              .records = TG_UNKNOWN,
                              .prompt_words = TG_UNKNOWN};
}

void tg_manifest_deinit(tg_manifest *manifest) {
    free(manifest->rules.items);
    tg_buf_deinit(&manifest->title);
    tg_buf_deinit(&manifest->labels);
    tg_buf_deinit(&manifest->description);
}

static void put_place(tg_writer *writer, const tg_manifest *manifest) {
    if (manifest->start_at_us >= 0) {
        tg_put_object(writer, "start");
        tg_put_int(writer, "at_us", manifest->start_at_us);
        tg_put_ms(writer, "late_ms", manifest->late_ns);
        tg_put_object_end(writer);
    }
    if (!tg_is_one_shard(manifest)) return;
    tg_put_object(writer, "shard");
    tg_put_int(writer, "index", manifest->shard.index);
    tg_put_int(writer, "count", manifest->shard.count);
    tg_put_count(writer, "records", manifest->records);
    tg_put_count(writer, "prompt_words", manifest->prompt_words);
    tg_put_object_end(writer);
}

void tg_manifest_write(const tg_manifest *manifest, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "format", TG_RUN_FORMAT);
    tg_put_text(&writer, "version", TG_VERSION);
    tg_put_text(&writer, "state", manifest->is_log ? "log" : tg_run_state_names[manifest->state]);
    tg_put_slice(&writer, "title", tg_buf_slice(&manifest->title));
    tg_put_members(&writer, tg_buf_slice(&manifest->description));
    tg_put_raw(&writer, "labels", manifest->labels.len ? tg_buf_slice(&manifest->labels) : TG_LIT("{}"));
    put_place(&writer, manifest);

    tg_put_object(&writer, "gates");
    tg_put_array(&writer, "rules");
    for (size_t i = 0; i < manifest->rules.count; i++) tg_put_text(&writer, NULL, manifest->rules.items[i].text);
    tg_put_array_end(&writer);
    tg_put_number(&writer, "confidence", manifest->confidence);
    tg_put_text(&writer, "on_inconclusive", tg_inconclusive_policy_names[manifest->on_inconclusive]);
    tg_put_bool(&writer, "until_decided", manifest->until_decided);
    tg_put_object_end(&writer);

    tg_put_object(&writer, "client");
    tg_put_count(&writer, "threads", manifest->threads);
    tg_put_number(&writer, "cpu_share", manifest->cpu_share);
    tg_put_object_end(&writer);
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

static tg_json member(tg_slice object, const char *key) { return tg_json_over(tg_json_find(object, tg_slice_of(key))); }

static bool read_gates(tg_slice gates, tg_manifest *manifest, tg_error *err) {
    tg_json json = member(gates, "confidence");
    if (tg_json_number(&json, &manifest->confidence) && !tg_is_confidence(manifest->confidence))
        return tg_fail(err, TG_ERR_USAGE, "use 0, or a share between 0.5 and 1", "the confidence is out of range");
    manifest->until_decided = tg_json_true_at(gates, "until_decided");
    int policy = tg_json_choice_at(gates, "on_inconclusive", tg_inconclusive_policy_names);
    manifest->on_inconclusive = policy < 0 ? TG_INCONCLUSIVE_STAYS : (tg_inconclusive_policy)policy;
    json = member(gates, "rules");
    if (!tg_json_array(&json)) return true;
    tg_buf rule = {0};
    bool valid = true;
    for (tg_slice escaped; valid && tg_json_item(&json); rule.len = 0) {
        if (tg_json_string(&json, &escaped)) tg_json_unescape(escaped, &rule);
        valid = tg_rules_add(&manifest->rules, tg_buf_slice(&rule), err);
    }
    tg_buf_deinit(&rule);
    return valid;
}

static bool read_place(tg_slice text, tg_manifest *manifest, tg_error *err) {
    tg_slice start = tg_json_find(text, TG_LIT("start")), shard = tg_json_find(text, TG_LIT("shard"));
    manifest->start_at_us = tg_json_count_at(start, "at_us");
    double late_ms = tg_json_number_at(start, "late_ms");
    if (late_ms >= 0) manifest->late_ns = llround(fmin(late_ms * 1e6, 4e18));
    if (!tg_slice_starts(shard, TG_LIT("{"))) return true;
    tg_shard read = {tg_json_count_at(shard, "index"), tg_json_count_at(shard, "count")};
    if (read.index < 0 || read.index >= read.count || read.count > TG_MOST_SHARDS)
        return tg_fail(err, TG_ERR_USAGE, "restore the file from a copy", "the shard's index or count is out of range");
    manifest->shard = read;
    manifest->records = tg_json_count_at(shard, "records");
    manifest->prompt_words = tg_json_count_at(shard, "prompt_words");
    return true;
}

static bool is_own_member(tg_slice key) {
    static const char *const own[] = {"format", "version", "state", "title", "labels",
                                      "gates",  "client",  "start", "shard", NULL};
    for (const char *const *name = own; *name; name++)
        if (tg_slice_eq(key, tg_slice_of(*name))) return true;
    return false;
}

static void read_description(tg_slice text, tg_buf *description) {
    tg_writer writer = {.out = description};
    tg_json json = tg_json_over(text);
    if (!tg_json_object(&json)) return;
    for (tg_slice key; tg_json_member(&json, &key);) {
        tg_slice value = tg_json_skip(&json);
        if (is_own_member(key)) continue;
        tg_put_key(&writer, key);
        tg_put_raw(&writer, NULL, value);
    }
}

tg_slice tg_manifest_member(const tg_manifest *manifest, const char *key) {
    tg_json json = tg_json_over(tg_buf_slice(&manifest->description));
    json.just_opened = true; /* The description is an object without its braces. */
    for (tg_slice name; tg_json_member(&json, &name);) {
        bool wanted = tg_slice_eq(name, tg_slice_of(key));
        tg_slice value = tg_json_skip(&json);
        if (wanted) return value;
    }
    return TG_LIT("");
}

/* A state that this version does not know lets no gate pass. */
static void read_state(tg_slice text, tg_manifest *manifest) {
    tg_slice written = tg_json_at(text, "state");
    manifest->is_log = tg_slice_eq(written, TG_LIT("\"log\""));
    if (manifest->is_log || !tg_slice_starts(written, TG_LIT("\""))) return;
    int state = tg_json_choice_at(text, "state", tg_run_state_names);
    manifest->state = state < 0 ? TG_RUN_ABORTED : (tg_run_state)state;
}

bool tg_manifest_read(tg_slice text, tg_manifest *manifest, tg_error *err) {
    if (!tg_json_valid(text))
        return tg_fail(err, TG_ERR_USAGE, "restore the file from a copy", "this is not valid JSON");
    int64_t format = tg_json_count_at(text, "format");
    if (format < 1)
        return tg_fail(err, TG_ERR_USAGE, "name a folder that Tailgate wrote", "it has no \"format\" number");
    if (format > TG_RUN_FORMAT)
        return tg_fail(err, TG_ERR_USAGE, "upgrade Tailgate",
                       "format %lld is newer than this version, which reads format %d", (long long)format,
                       TG_RUN_FORMAT);

    read_state(text, manifest);
    tg_slice title, labels = tg_json_find(text, TG_LIT("labels")), client = tg_json_find(text, TG_LIT("client"));
    tg_json json = member(text, "title");
    if (tg_json_string(&json, &title)) tg_json_unescape(title, &manifest->title);
    if (tg_slice_starts(labels, TG_LIT("{"))) tg_buf_add(&manifest->labels, labels);
    read_description(text, &manifest->description);
    manifest->threads = tg_json_count_at(client, "threads");
    manifest->cpu_share = tg_json_number_at(client, "cpu_share");
    return read_place(text, manifest, err) && read_gates(tg_json_find(text, TG_LIT("gates")), manifest, err);
}
