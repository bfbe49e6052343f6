#include "diagnose/endpoints.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "format/json_scan.h"

enum { LONGEST_NAME = 80 };

static bool agree_on(const char *key, const tg_pooled_run *a, const tg_pooled_run *b) {
    return tg_slice_eq(tg_json_find(tg_manifest_member(&a->manifest, "config"), tg_slice_of(key)),
                       tg_json_find(tg_manifest_member(&b->manifest, "config"), tg_slice_of(key)));
}

/* The shards of one run may each know the endpoint by another address. */
static bool share_endpoint(const tg_pooled_run *a, const tg_pooled_run *b) {
    return (a->plan >= 0 && a->plan == b->plan) || (agree_on("url", a, b) && agree_on("model", a, b));
}

/* Numbers the runs' endpoints from 0, and gives how many there are. */
static size_t number_endpoints(const tg_run_pool *pool, size_t *of_run) {
    size_t count = 0;
    for (size_t run = 0; run < pool->count; run++) {
        size_t earlier = 0;
        while (earlier < run && !share_endpoint(&pool->runs[earlier], &pool->runs[run])) earlier++;
        of_run[run] = earlier < run ? of_run[earlier] : count++;
    }
    return count;
}

bool tg_pool_has_several_endpoints(const tg_run_pool *pool) {
    size_t *of_run = tg_alloc(pool->count, sizeof *of_run), count = number_endpoints(pool, of_run);
    free(of_run);
    return count > 1;
}

typedef struct {
    const char *first_path;
    size_t runs;
    tg_tally tally;
    tg_call_sample calls;
} endpoint;

typedef struct {
    const tg_rules *rules;
    size_t *of_run;
    endpoint *endpoints;
    size_t count;
} sorting;

static void add_record(void *user, const tg_record *record) {
    const sorting *self = user;
    endpoint *own = &self->endpoints[self->of_run[record->run_index]];
    tg_tally_add(&own->tally, record);
    tg_call_sample_add(&own->calls, record, self->rules);
}

static void name_runs(const endpoint *own, tg_finding *finding) {
    const char *path = own->first_path;
    for (const char *slash; strlen(path) > LONGEST_NAME && (slash = strchr(path, '/')) && slash[1];) path = slash + 1;
    char name[LONGEST_NAME + 1];
    tg_safe_copy(tg_slice_of(path), name, sizeof name);
    tg_finding before = *finding;
    tg_finding_state(finding, "In %s%s: %s", name, own->runs > 1 ? " and the other runs of its endpoint" : "",
                     before.statement);
}

/* A finding without a share may stand before one with, and keeps that place. */
static double top_share_from(const tg_findings *findings, size_t from) {
    double share = 0;
    for (size_t i = from; i < findings->count; i++) share = fmax(share, findings->items[i].share);
    return share;
}

/* Leaves room for a finding from spans. */
static void merge(tg_findings *all, const tg_findings *more) {
    tg_findings before = *all;
    all->count = 0;
    for (size_t old = 0, added = 0; all->count < TG_MOST_FINDINGS - 1 && old + added < before.count + more->count;) {
        bool takes_old =
            added == more->count || (old < before.count && top_share_from(&before, old) >= top_share_from(more, added));
        all->items[all->count++] = takes_old ? before.items[old++] : more->items[added++];
    }
}

/* In requests that missed. For a mean, a bound's worth of excess counts as one, and so does a failure. */
static double size_of_miss(const tg_tally *tally, size_t gate_index) {
    const tg_gate *gate = &tally->gates[gate_index];
    const tg_rule *rule = &gate->rule;
    if (tg_rule_is_share(rule)) return (double)gate->misses; /* The failures are among them. */
    if (rule->stat != TG_STAT_MEAN || rule->bound <= 0) return (double)(gate->misses + gate->failed);
    double excess = (tg_tally_rule_value(tally, gate) / rule->bound - 1) * (rule->is_upper ? 1 : -1);
    return fmax(excess, 0) * (double)gate->samples + (double)gate->failed;
}

static double part_of_miss(const sorting *self, const endpoint *own, const tg_tally *whole, size_t gate_index) {
    double sum = 0;
    for (size_t i = 0; i < self->count; i++) sum += size_of_miss(&self->endpoints[i].tally, gate_index);
    return sum > 0 ? size_of_miss(&own->tally, gate_index) / sum : tg_ratio((double)own->tally.total, whole->total);
}

static void add_findings(const sorting *self, endpoint *own, const tg_summary *whole, tg_findings *all) {
    double *parts = tg_alloc(own->tally.gate_count, sizeof *parts);
    for (size_t i = 0; i < own->tally.gate_count; i++) parts[i] = part_of_miss(self, own, whole->tally, i);
    tg_findings found;
    tg_call_sample_finish(&own->calls);
    tg_diagnose_part(&own->calls, &own->tally, whole, parts, &found);
    free(parts);
    for (size_t i = 0; i < found.count; i++) name_runs(own, &found.items[i]);
    merge(all, &found);
}

bool tg_diagnose_endpoints(tg_run_pool *pool, const tg_summary *whole, tg_findings *findings, tg_error *err) {
    sorting self = {.rules = &whole->manifest->rules, .of_run = tg_alloc(pool->count, sizeof(size_t))};
    self.count = number_endpoints(pool, self.of_run);
    self.endpoints = tg_alloc(self.count, sizeof(endpoint));
    for (size_t run = 0; run < pool->count; run++) {
        endpoint *own = &self.endpoints[self.of_run[run]];
        if (own->runs++) continue;
        own->first_path = pool->runs[run].path;
        tg_tally_init(&own->tally, self.rules);
    }
    bool was_read = tg_run_pool_read(pool, add_record, &self, err);
    findings->count = 0;
    for (size_t i = 0; was_read && i < self.count; i++) add_findings(&self, &self.endpoints[i], whole, findings);
    for (endpoint *own = self.endpoints; own < self.endpoints + self.count; own++) {
        tg_call_sample_deinit(&own->calls);
        tg_tally_deinit(&own->tally);
    }
    free(self.endpoints);
    free(self.of_run);
    return was_read;
}
