#include "run/shard_roster.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "run/pool.h"
#include "run/unlike.h"

enum { MOST_NAMED = 10 };
/* Shards that began further apart than this share of their length did not put the planned load on the server. */
static const double most_skew_share = 0.05;
/* As far as a prompt may be from its target. */
static const double words_tolerance = 0.03;

static const struct {
    const char *name, *code, *plural;
} statuses[TG_SHARD_STATUSES] = {
    [TG_SHARD_OK] = {"ok", NULL, NULL},
    [TG_SHARD_LATE] = {"late", "shard_late", "began late"},
    [TG_SHARD_CUT_SHORT] = {"cut_short", "shard_cut_short", "were cut short"},
    [TG_SHARD_MISSING] = {"missing", "shard_missing", "are missing"},
    [TG_SHARD_DOUBLED] = {"doubled", "shard_doubled", "are doubled"},
    [TG_SHARD_OTHER_PLAN] = {"other_plan", "shard_other_plan", "are of another plan"},
};

/* The shards that agree on what was to be sent, and when. */
typedef struct {
    const tg_pooled_run *first;
    tg_pooled_run **seats; /* by index; NULL where none came */
    int64_t seat_count, taken;
    bool is_counted;
} plan;

typedef struct {
    tg_run_pool *pool;
    plan *plans;
    size_t plan_count;
    const plan *largest;
} roll_call;

static void add_entry(tg_roster *roster, tg_shard shard, tg_shard_status status, const tg_pooled_run *run) {
    roster->entries = tg_grow(roster->entries, &roster->capacity, roster->count + 1, sizeof *roster->entries);
    roster->entries[roster->count++] =
        (tg_roster_entry){shard, status, run ? tg_strdup(run->path) : NULL, run ? run->manifest.late_ns : TG_UNKNOWN};
}

__attribute__((format(printf, 4, 5))) static void warn(tg_run_pool *pool, tg_shard shard, tg_shard_status status,
                                                       const char *format, ...) {
    if (++pool->roster.found[status] > MOST_NAMED) return;
    tg_buf rest = {0};
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&rest, format, args);
    va_end(args);
    tg_warnings_add(&pool->warnings, statuses[status].code, "Shard %lld/%lld %s", (long long)shard.index,
                    (long long)shard.count, tg_buf_str(&rest));
    tg_buf_deinit(&rest);
}

static bool is_same_plan(const tg_pooled_run *a, const tg_pooled_run *b) {
    tg_buf unlike = {0};
    tg_describe_unlike_plans(&a->manifest, &b->manifest, &unlike);
    bool is_same = !unlike.len;
    tg_buf_deinit(&unlike);
    return is_same;
}

/* Of two that claim one seat. */
static bool is_better(const tg_manifest *a, const tg_manifest *b) {
    if ((a->state == TG_RUN_COMPLETE) != (b->state == TG_RUN_COMPLETE)) return a->state == TG_RUN_COMPLETE;
    return a->late_ns < b->late_ns;
}

static void seat(roll_call *call, tg_pooled_run *run) {
    tg_shard shard = run->manifest.shard;
    plan *own = call->plans;
    while (own < call->plans + call->plan_count && !is_same_plan(own->first, run)) own++;
    if (own == call->plans + call->plan_count)
        call->plans[call->plan_count++] = (plan){
            .first = run, .seats = tg_alloc((size_t)shard.count, sizeof(tg_pooled_run *)), .seat_count = shard.count};
    run->plan = own - call->plans;
    tg_pooled_run **place = &own->seats[shard.index];
    own->taken += !*place;
    if (!*place || is_better(&run->manifest, &(*place)->manifest)) *place = run;
    if (!call->largest || own->taken > call->largest->taken) call->largest = own;
}

static bool is_counted(const roll_call *call, const tg_pooled_run *run) {
    const plan *own = &call->plans[run->plan];
    return own->is_counted && own->seats[run->manifest.shard.index] == run;
}

static void leave_out(const roll_call *call, const tg_pooled_run *run) {
    const plan *own = &call->plans[run->plan];
    tg_shard shard = run->manifest.shard;
    add_entry(&call->pool->roster, shard, own->is_counted ? TG_SHARD_DOUBLED : TG_SHARD_OTHER_PLAN, run);
    if (own->is_counted) {
        warn(call->pool, shard, TG_SHARD_DOUBLED,
             "is there twice: %s counts, and %s does not. If both ran, the server had more load than planned and met "
             "the same prompts again. If one is a copy, remove it.",
             own->seats[shard.index]->path, run->path);
        return;
    }
    tg_buf unlike = {0};
    tg_describe_unlike_plans(&run->manifest, &call->largest->first->manifest, &unlike);
    warn(call->pool, shard, TG_SHARD_OTHER_PLAN,
         "in %s is of another plan than %s (%s), so it is left out. Give every shard the same flags and files.",
         run->path, call->largest->first->path, tg_buf_str(&unlike));
    tg_buf_deinit(&unlike);
}

static void check_calibration(tg_run_pool *pool, const plan *own) {
    const tg_pooled_run *fewest = NULL, *most = NULL;
    for (int64_t i = 0; i < own->seat_count; i++) {
        const tg_pooled_run *run = own->seats[i];
        if (!run || run->manifest.prompt_words < 0) continue;
        if (!fewest || run->manifest.prompt_words < fewest->manifest.prompt_words) fewest = run;
        if (!most || run->manifest.prompt_words > most->manifest.prompt_words) most = run;
    }
    if (!fewest || !most) return;
    int64_t low = fewest->manifest.prompt_words, high = most->manifest.prompt_words;
    if (high - low <= 1 || (double)(high - low) <= words_tolerance * (double)high) return;
    tg_warnings_add(&pool->warnings, "shard_calibration",
                    "A prompt of one length has %s words in %s and %s in %s, so the shards did unequal work. Check "
                    "that they reach the same model, and that their warm-up requests succeed.",
                    tg_show_count(low).text, fewest->path, tg_show_count(high).text, most->path);
}

/* Appends its runs to `kept`, and gives the new end. */
static tg_pooled_run *count_in(tg_run_pool *pool, const plan *own, tg_pooled_run *kept) {
    pool->roster.plans++;
    check_calibration(pool, own);
    for (tg_shard shard = {0, own->seat_count}; shard.index < shard.count; shard.index++) {
        tg_pooled_run *run = own->seats[shard.index];
        add_entry(&pool->roster, shard, run ? TG_SHARD_OK : TG_SHARD_MISSING, run);
        if (!run) {
            warn(pool, shard, TG_SHARD_MISSING,
                 "is missing, so the figures lack its requests and the server may have lacked its load. Put its "
                 "folder beside the others, or run all shards again.");
            continue;
        }
        run->entry = pool->roster.count - 1;
        *kept++ = *run;
    }
    return kept;
}

static void rearrange(const roll_call *call) {
    tg_run_pool *pool = call->pool;
    tg_pooled_run *runs = tg_alloc(pool->count, sizeof *runs), *kept = runs, *end = pool->runs + pool->count;
    for (const tg_pooled_run *run = pool->runs; run < end; run++)
        if (run->plan < 0) *kept++ = *run;
    for (size_t i = 0; i < call->plan_count; i++)
        if (call->plans[i].is_counted) kept = count_in(pool, &call->plans[i], kept);
    for (const tg_pooled_run *run = pool->runs; run < end; run++)
        if (run->plan >= 0 && !is_counted(call, run)) leave_out(call, run);
    for (tg_pooled_run *run = pool->runs; run < end; run++)
        if (run->plan >= 0 && !is_counted(call, run)) tg_pooled_run_deinit(run);
    free(pool->runs);
    pool->runs = runs;
    pool->capacity = pool->count;
    pool->count = (size_t)(kept - runs);
}

void tg_roster_call(tg_run_pool *pool) {
    roll_call call = {.pool = pool, .plans = tg_alloc(pool->count, sizeof *call.plans)};
    for (tg_pooled_run *run = pool->runs; run < pool->runs + pool->count; run++)
        if (run->manifest.shard.count && run->manifest.state != TG_RUN_NOT_STARTED) seat(&call, run);
    /* A second plan that is all there is a run of its own, to be pooled as any other. */
    for (plan *each = call.plans; each < call.plans + call.plan_count; each++)
        each->is_counted = each == call.largest || each->taken == each->seat_count;
    if (call.largest) rearrange(&call);
    for (size_t i = 0; i < call.plan_count; i++) free((void *)call.plans[i].seats);
    free(call.plans);
}

static void check_ending(tg_run_pool *pool, tg_pooled_run *run) {
    static const char *const endings[] = {[TG_RUN_RUNNING] = "was killed or is still going",
                                          [TG_RUN_INTERRUPTED] = "was interrupted",
                                          [TG_RUN_COST_LIMIT] = "reached its share of --max-cost"};
    const tg_manifest *manifest = &run->manifest;
    bool lacks_records = run->records < manifest->records;
    if (manifest->state == TG_RUN_COMPLETE && !lacks_records) return;
    pool->roster.entries[run->entry].status = TG_SHARD_CUT_SHORT;
    if (lacks_records)
        warn(pool, manifest->shard, TG_SHARD_CUT_SHORT, "wrote %s records, and %s holds %s. Copy that folder again.",
             tg_show_count(manifest->records).text, run->path, tg_show_count(run->records).text);
    else
        warn(pool, manifest->shard, TG_SHARD_CUT_SHORT, "in %s %s, so the others went on without its load.", run->path,
             manifest->state < TG_COUNT(endings) && endings[manifest->state] ? endings[manifest->state]
                                                                             : "had to stop early");
}

/* Whether the shards of one plan ran together. */
static bool check_starts(tg_run_pool *pool, const tg_pooled_run *first, const tg_pooled_run *end) {
    int64_t earliest_ns = INT64_MAX, longest_us = 0;
    for (const tg_pooled_run *run = first; run < end; run++) {
        earliest_ns = tg_min(earliest_ns, tg_max(0, run->manifest.late_ns));
        longest_us = tg_max(longest_us, run->measured.to_us - run->measured.from_us);
    }
    bool ran_together = true;
    for (const tg_pooled_run *run = first; run < end; run++) {
        int64_t late_ns = run->manifest.late_ns;
        if (late_ns <= 0) continue;
        bool is_apart = tg_ns_to_ms(late_ns - earliest_ns) > most_skew_share * (double)longest_us / 1e3;
        ran_together &= !is_apart;
        pool->roster.entries[run->entry].status = TG_SHARD_LATE;
        warn(pool, run->manifest.shard, TG_SHARD_LATE, "in %s began %s late%s. Set --start-at further ahead.",
             run->path, tg_show_ms(tg_ns_to_ms(late_ns)).text,
             is_apart ? ", so the server did not get the planned load and no gate can pass" : "");
    }
    return ran_together;
}

static void set_problem(tg_run_pool *pool) {
    const int64_t *found = pool->roster.found;
    if (found[TG_SHARD_MISSING] || found[TG_SHARD_DOUBLED] || found[TG_SHARD_OTHER_PLAN])
        tg_error_set(&pool->problem, TG_ERR_RUN, "name the folder that holds every shard of one run, each once",
                     "the shards are not one whole run: %lld missing, %lld doubled, %lld of another plan",
                     (long long)found[TG_SHARD_MISSING], (long long)found[TG_SHARD_DOUBLED],
                     (long long)found[TG_SHARD_OTHER_PLAN]);
}

void tg_roster_conclude(tg_run_pool *pool) {
    bool ran_together = true;
    tg_pooled_run *end = pool->runs + pool->count;
    for (tg_pooled_run *first = pool->runs, *next = first; first < end; first = next) {
        while (next < end && next->plan == first->plan) next++;
        if (first->plan >= 0) ran_together &= check_starts(pool, first, next);
    }
    for (tg_pooled_run *run = pool->runs; run < end; run++)
        if (run->plan >= 0) check_ending(pool, run);
    const int64_t *found = pool->roster.found;
    for (size_t status = 0; status < TG_SHARD_STATUSES; status++)
        if (found[status] > MOST_NAMED)
            tg_warnings_add(&pool->warnings, statuses[status].code, "%s more shards %s; --json lists them all.",
                            tg_show_count(found[status] - MOST_NAMED).text, statuses[status].plural);
    set_problem(pool);
    if (pool->manifest.state == TG_RUN_COMPLETE && (pool->problem.kind || !ran_together || found[TG_SHARD_CUT_SHORT]))
        pool->manifest.state = TG_RUN_INCOMPLETE;
}

void tg_roster_put(tg_writer *writer, const char *key, const tg_roster *roster) {
    if (!roster->count) return;
    tg_put_array(writer, key);
    for (const tg_roster_entry *entry = roster->entries; entry < roster->entries + roster->count; entry++) {
        tg_put_object(writer, NULL);
        tg_put_int(writer, "index", entry->shard.index);
        tg_put_int(writer, "count", entry->shard.count);
        tg_put_text(writer, "status", statuses[entry->status].name);
        tg_put_text(writer, "path", entry->path);
        tg_put_ms(writer, "late_ms", entry->late_ns);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

void tg_roster_deinit(tg_roster *roster) {
    for (size_t i = 0; i < roster->count; i++) free(roster->entries[i].path);
    free(roster->entries);
}
