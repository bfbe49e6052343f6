#include "experiment/mlflow.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/digest.h"
#include "experiment/mlflow_client.h"
#include "format/json_members.h"
#include "run/summary.h"

enum { LONGEST_KEY = 200, LONGEST_VALUE = 5000, MOST_PARAMS = 100 };

/* What MLflow has been told of a candidate. */
typedef struct {
    int64_t scored, trials;
    bool has_begun;
} told;

struct tg_mlflow {
    tg_mlflow_client *client;
    uint64_t folder_hash; /* of its name, since a rescored copy has the same start */
    told *told;
    size_t count, capacity;
};

typedef struct {
    tg_writer json;
    int64_t step, at_ms;
    int params;
    tg_buf key;
} batch;

/* MLflow takes only some characters in a key, and reads it as a path. */
static void begin_entry(batch *self, const char *prefix, const char *name) {
    self->key.len = 0;
    tg_buf_printf(&self->key, "%s%s", prefix, name);
    for (char *at = self->key.ptr; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_- ", *at) && (*at != '.' || at == self->key.ptr)) *at = '_';
    tg_put_object(&self->json, NULL);
    tg_put_slice(&self->json, "key", tg_slice_first(tg_buf_slice(&self->key), LONGEST_KEY));
}

static void put_text(batch *self, const char *prefix, const char *name, tg_slice value) {
    begin_entry(self, prefix, name);
    tg_put_slice(&self->json, "value", tg_slice_first(value, LONGEST_VALUE));
    tg_put_object_end(&self->json);
}

static void put_metric(batch *self, const char *prefix, const char *name, double value) {
    if (!isfinite(value)) return;
    begin_entry(self, prefix, name);
    tg_put_number(&self->json, "value", value);
    tg_put_int(&self->json, "timestamp", self->at_ms);
    tg_put_int(&self->json, "step", self->step);
    tg_put_object_end(&self->json);
}

static void put_params(batch *self, const char *prefix, tg_slice object) {
    tg_json members = tg_json_over(object);
    tg_buf name = {0}, text = {0};
    tg_json_object(&members);
    for (tg_slice key; self->params < MOST_PARAMS && tg_json_member(&members, &key); name.len = text.len = 0) {
        tg_json_add_key(&members, key, &name);
        tg_json_add_text(tg_json_skip(&members), &text);
        if (!*prefix && tg_slice_eq(key, TG_LIT("request"))) continue;
        put_text(self, prefix, tg_buf_str(&name), tg_buf_slice(&text));
        self->params++;
    }
    tg_buf_deinit(&name);
    tg_buf_deinit(&text);
}

static void put_timing(batch *self, const char *prefix, const tg_timing *timing) {
    const tg_histogram *e2e = &timing->tally.metrics[TG_E2E];
    put_metric(self, prefix, "e2e_p50_ms", tg_histogram_percentile(e2e, TG_WHOLE / 2));
    put_metric(self, prefix, "e2e_p95_ms", tg_histogram_percentile(e2e, TG_WHOLE / 100 * 95));
    put_metric(self, prefix, "e2e_p99_ms", tg_histogram_percentile(e2e, TG_WHOLE / 100 * 99));
    put_metric(self, prefix, "model_p50_ms", tg_histogram_percentile(&timing->model_ms, TG_WHOLE / 2));
    put_metric(self, prefix, "application_p50_ms", tg_histogram_percentile(&timing->application_ms, TG_WHOLE / 2));
    put_metric(self, prefix, "failed", (double)tg_tally_failed(&timing->tally));
}

static void put_estimate(batch *self, const char *name, tg_quality_estimate estimate) {
    put_metric(self, name, "", estimate.mean);
    put_metric(self, name, "_low", estimate.low);
    put_metric(self, name, "_high", estimate.high);
}

static void put_quality(batch *self, const tg_result *result, const tg_candidate *candidate) {
    double n = (double)candidate->standing.quality.n;
    self->step = tg_shards_done(result, candidate);
    put_metric(self, "", "n", n);
    put_estimate(self, "quality", candidate->standing.quality);
    put_estimate(self, "difference", candidate->standing.difference);
    for (size_t i = 0; i < result->terms.scorers.count; i++)
        put_metric(self, "score.", result->terms.scorers.items[i], candidate->scorer_sums[i] / n);
    put_metric(self, "", "good_share", (double)candidate->good / n);
    put_metric(self, "", "cost_per_task", tg_candidate_task_cost(candidate));
    put_timing(self, "contended.", &candidate->contended);
}

static void put_levels(batch *self, const tg_candidate *candidate) {
    for (const tg_level *level = candidate->levels; level && level < candidate->levels + candidate->level_count;
         level++) {
        char prefix[40];
        snprintf(prefix, sizeof prefix, "concurrency_%d.", (int)level->concurrency);
        self->step = (int64_t)level->trials.count;
        put_timing(self, prefix, &level->timing);
    }
}

static void put_tags(batch *self, const tg_result *result, const tg_candidate *candidate) {
    put_text(self, "tailgate.", "state", tg_slice_of(tg_candidate_state_names[candidate->state]));
    put_text(self, "tailgate.", "why", tg_buf_slice(&candidate->why));
    put_text(self, "tailgate.", "winner", tg_slice_of(candidate == result->winner ? "true" : "false"));
    put_text(self, "tailgate.", "baseline", tg_slice_of(candidate == result->candidates ? "true" : "false"));
    if (candidate->contended.tally.simulated) put_text(self, "tailgate.", "simulated", TG_LIT("true"));
}

static told progress_of(const tg_candidate *candidate) {
    told now = {.scored = candidate->standing.quality.n, .has_begun = true};
    for (size_t i = 0; i < candidate->level_count; i++) now.trials += (int64_t)candidate->levels[i].trials.count;
    return now;
}

static void write_batch(const tg_result *result, const tg_candidate *candidate, told before, bool is_last,
                        tg_buf *out) {
    batch self = {.json = {.out = out}, .at_ms = tg_wall_ns() / TG_MS};
    tg_put_array(&self.json, "params");
    if (!before.has_begun) put_params(&self, "", tg_slice_of(candidate->config));
    if (!before.has_begun) put_params(&self, "request.", tg_json_at(tg_slice_of(candidate->config), "request"));
    tg_put_array_end(&self.json);
    tg_put_array(&self.json, "metrics");
    if (progress_of(candidate).scored > before.scored) put_quality(&self, result, candidate);
    if (is_last) {
        self.step = tg_shards_done(result, candidate);
        put_metric(&self, "", "calls", (double)candidate->calls);
        put_metric(&self, "", "cost", candidate->cost);
    }
    if (progress_of(candidate).trials > before.trials) put_levels(&self, candidate);
    tg_put_array_end(&self.json);
    tg_put_array(&self.json, "tags");
    put_tags(&self, result, candidate);
    tg_put_array_end(&self.json);
    tg_buf_deinit(&self.key);
}

static const char *last_status(const tg_result *result, const tg_candidate *candidate) {
    if (result->ending == TG_ENDED_COMPLETE || candidate->state != TG_UNDECIDED) return "FINISHED";
    return result->ending == TG_ENDED_FAILED ? "FAILED" : "KILLED";
}

static void log_candidate(tg_mlflow *mlflow, const tg_result *result, size_t index, bool is_last) {
    const tg_candidate *candidate = &result->candidates[index];
    told before = mlflow->told[index], now = progress_of(candidate);
    if (!is_last && before.has_begun && now.scored == before.scored && now.trials == before.trials) return;
    tg_buf key = {0};
    tg_buf_printf(&key, "%" PRIx64 "-%zu", tg_mix(mlflow->folder_hash ^ (uint64_t)result->started_us), index);
    tg_mlflow_update *update = TG_NEW(tg_mlflow_update);
    *update = (tg_mlflow_update){index, tg_slice_dup(tg_slice_first(tg_slice_of(candidate->name), LONGEST_VALUE)),
                                 tg_buf_str(&key), tg_strdup(*result->terms.name ? result->terms.name : "tailgate"),
                                 .started_at_ms = result->started_us / 1000};
    write_batch(result, candidate, before, is_last, &update->batch);
    if (is_last || !before.has_begun) update->status = is_last ? last_status(result, candidate) : "RUNNING";
    tg_mlflow_client_send(mlflow->client, update);
    mlflow->told[index] = now;
}

static void log_all(tg_mlflow *mlflow, const tg_result *result, bool is_last) {
    mlflow->told = tg_grow(mlflow->told, &mlflow->capacity, result->count + 1, sizeof *mlflow->told);
    while (mlflow->count < result->count) mlflow->told[mlflow->count++] = (told){0};
    for (size_t i = 0; i < result->count; i++) log_candidate(mlflow, result, i, is_last);
}

tg_mlflow *tg_mlflow_start(const char *folder, tg_notes *notes) {
    const char *uri = getenv("MLFLOW_TRACKING_URI");
    if (!uri || !*uri) return NULL;
    tg_error err;
    tg_mlflow_client *client = tg_mlflow_client_new(uri, &err);
    if (!client) {
        tg_notes_add(notes, "nothing is logged to MLflow: %s", err.message);
        return NULL;
    }
    tg_mlflow *mlflow = TG_NEW(tg_mlflow);
    mlflow->client = client;
    tg_slice name = tg_slice_of(folder);
    while (tg_slice_ends(name, TG_LIT("/"))) name.len--;
    const char *slash = memrchr(name.ptr, '/', name.len);
    mlflow->folder_hash = tg_mix_text(0, slash ? tg_slice_between(slash + 1, name.ptr + name.len) : name);
    return mlflow;
}

void tg_mlflow_log(tg_mlflow *mlflow, const tg_result *result) {
    if (mlflow) log_all(mlflow, result, false);
}

void tg_mlflow_finish(tg_mlflow *mlflow, const tg_result *result, tg_notes *notes) {
    if (!mlflow) return;
    if (result) log_all(mlflow, result, true);
    tg_error err;
    if (!tg_mlflow_client_finish(mlflow->client, &err))
        tg_notes_add(notes,
                     "MLflow lacks some results: %s. The folder has them all, and --resume sends the latest again",
                     err.message);
    free(mlflow->told);
    free(mlflow);
}
