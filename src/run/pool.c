#include "run/pool.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/random.h"
#include "format/json_scan.h"
#include "format/json_write.h"
#include "run/folder_read.h"
#include "run/unlike.h"

void tg_pooled_run_deinit(tg_pooled_run *run) {
    free(run->path);
    tg_manifest_deinit(&run->manifest);
}

static bool add_run(void *user, const char *path, tg_error *err) {
    tg_run_pool *pool = user;
    struct stat status = {0};
    bool exists = stat(path, &status) == 0;
    for (size_t i = 0; exists && i < pool->count; i++) {
        if (pool->runs[i].device != status.st_dev || pool->runs[i].inode != status.st_ino) continue;
        tg_warnings_add(&pool->notes, "named_twice", "%s is named more than once and counts once", path);
        return true;
    }
    pool->runs = tg_grow(pool->runs, &pool->capacity, pool->count + 1, sizeof *pool->runs);
    tg_pooled_run *run = &pool->runs[pool->count++];
    *run = (tg_pooled_run){.path = tg_strdup(path),
                           .device = status.st_dev,
                           .inode = status.st_ino,
                           .records = TG_UNKNOWN,
                           .plan = TG_UNKNOWN};
    tg_manifest_init(&run->manifest);
    return tg_folder_read_manifest(path, &run->manifest, err);
}

static bool add_folder(tg_run_pool *pool, const char *path, tg_error *err) {
    int64_t shards = tg_folder_visit_shards(path, add_run, pool, err);
    return shards ? shards > 0 : add_run(pool, path, err);
}

/* A refused attempt measured nothing, and would keep the others from being judged. */
static void drop_refused(tg_run_pool *pool) {
    for (size_t i = pool->count; i-- > 0 && pool->count > 1;) {
        tg_pooled_run *run = &pool->runs[i];
        if (run->manifest.state != TG_RUN_NOT_STARTED) continue;
        tg_warnings_add(&pool->warnings, "run_left_out", "%s never started, so it is left out.", run->path);
        tg_pooled_run_deinit(run);
        memmove(run, run + 1, (--pool->count - i) * sizeof *run);
    }
}

static bool is_same_rule(const tg_rule *a, const tg_rule *b) {
    return a->stat == b->stat && a->metric == b->metric && a->rate == b->rate && a->rank == b->rank &&
           a->is_upper == b->is_upper && a->is_strict == b->is_strict && a->bound == b->bound &&
           strcmp(a->milestone, b->milestone) == 0;
}

static void add_rules(tg_rules *all, const tg_rules *more) {
    for (size_t i = 0; i < more->count; i++) {
        size_t place = 0;
        while (place < all->count && !is_same_rule(&all->items[place], &more->items[i])) place++;
        if (place < all->count) continue;
        all->items = tg_grow(all->items, &all->capacity, all->count + 1, sizeof *all->items);
        all->items[all->count++] = more->items[i];
    }
}

/* Where runs disagree on how to judge, the stricter way holds. */
static void combine(tg_manifest *all, const tg_manifest *one, bool is_first) {
    static const int strictness[] = {
        [TG_INCONCLUSIVE_PASSES] = 0, [TG_INCONCLUSIVE_STAYS] = 1, [TG_INCONCLUSIVE_FAILS] = 2};
    add_rules(&all->rules, &one->rules);
    if (is_first || one->confidence > all->confidence) all->confidence = one->confidence;
    if (is_first || strictness[one->on_inconclusive] > strictness[all->on_inconclusive])
        all->on_inconclusive = one->on_inconclusive;
    all->until_decided |= one->until_decided;
    all->is_log = one->is_log && (is_first || all->is_log);
    if (all->state == TG_RUN_COMPLETE) all->state = one->state;
    all->cpu_share = fmax(all->cpu_share, one->cpu_share);
    all->threads = is_first || all->threads == one->threads ? one->threads : TG_UNKNOWN;
}

/* The members on which every run agrees. */
static void put_shared(tg_writer *writer, const tg_run_pool *pool, tg_slice (*object_of)(const tg_manifest *)) {
    tg_json json = tg_json_over(object_of(&pool->runs[0].manifest));
    if (!tg_json_object(&json)) return;
    tg_buf text = {0};
    for (tg_slice key; tg_json_member(&json, &key); text.len = 0) {
        tg_json_add_key(&json, key, &text);
        tg_slice name = tg_buf_slice(&text), value = tg_json_skip(&json);
        size_t agree = 1;
        while (agree < pool->count && tg_slice_eq(tg_json_find(object_of(&pool->runs[agree].manifest), name), value))
            agree++;
        if (agree < pool->count) continue;
        tg_put_key(writer, name);
        tg_put_raw(writer, NULL, value);
    }
    tg_buf_deinit(&text);
}

static tg_slice labels_of(const tg_manifest *manifest) { return tg_buf_slice(&manifest->labels); }
static tg_slice config_of(const tg_manifest *manifest) { return tg_manifest_member(manifest, "config"); }

/* What the shards have in common stands for the run. */
static void describe_shards(tg_run_pool *pool, tg_writer *description) {
    static const char *const members[] = {"created", "command", "workload", "seed", "salt"};
    const tg_manifest *first = &pool->runs[0].manifest;
    tg_manifest *all = &pool->manifest;
    all->shard = (tg_shard){TG_UNKNOWN, first->shard.count};
    if ((int64_t)pool->count < all->shard.count) tg_buf_printf(&all->title, "%zu of ", pool->count);
    tg_buf_printf(&all->title, "%lld shard%s: %.*s", (long long)all->shard.count, all->shard.count == 1 ? "" : "s",
                  TG_SLICE_ARG(tg_buf_slice(&first->title)));
    for (size_t i = 0; i < TG_COUNT(members); i++)
        tg_put_raw(description, members[i], tg_manifest_member(first, members[i]));
}

static void name_runs(tg_run_pool *pool) {
    tg_manifest *all = &pool->manifest;
    tg_slice title = tg_buf_slice(&pool->runs[0].manifest.title);
    for (size_t i = 1; i < pool->count; i++)
        if (!tg_slice_eq(title, tg_buf_slice(&pool->runs[i].manifest.title))) title.len = 0;
    tg_buf_printf(&all->title, "%zu runs pooled%s%.*s", pool->count, title.len ? ": " : "", TG_SLICE_ARG(title));
}

static void describe(tg_run_pool *pool) {
    tg_manifest *all = &pool->manifest;
    tg_writer writer = {.out = &all->labels};
    tg_put_object(&writer, NULL);
    put_shared(&writer, pool, labels_of);
    tg_put_object_end(&writer);

    writer = (tg_writer){.out = &all->description};
    tg_put_object(&writer, "config");
    put_shared(&writer, pool, config_of);
    tg_put_object_end(&writer);
    if (tg_run_pool_is_one_run(pool))
        describe_shards(pool, &writer);
    else
        name_runs(pool);
}

static void warn_if_unlike(tg_run_pool *pool) {
    const tg_pooled_run *first = pool->runs;
    tg_buf unlike = {0};
    for (const tg_pooled_run *run = first + 1; run < first + pool->count && !unlike.len; run++) {
        if (run->plan >= 0 && run->plan == first->plan) continue;
        tg_describe_unlike_models(&first->manifest, &run->manifest, &unlike);
        tg_describe_unlike_settings(&first->manifest, &run->manifest, &unlike);
        if (unlike.len)
            tg_warnings_add(&pool->warnings, "mixed_runs",
                            "%s and %s were set up differently (%s), so the figures describe a blend. See each with "
                            "--by run.",
                            first->path, run->path, tg_buf_str(&unlike));
    }
    tg_buf_deinit(&unlike);
}

bool tg_run_pool_open(tg_run_pool *pool, const char *const *paths, size_t count, tg_error *err) {
    *pool = (tg_run_pool){0};
    tg_manifest_init(&pool->manifest);
    for (size_t i = 0; i < count; i++)
        if (!add_folder(pool, paths[i], err)) return false;
    drop_refused(pool);
    tg_roster_call(pool);
    if (pool->count == 1 && !pool->roster.plans)
        return tg_folder_read_manifest(pool->runs[0].path, &pool->manifest, err);
    for (size_t i = 0; i < pool->count; i++) combine(&pool->manifest, &pool->runs[i].manifest, i == 0);
    describe(pool);
    warn_if_unlike(pool);
    return true;
}

void tg_run_pool_deinit(tg_run_pool *pool) {
    for (size_t i = 0; i < pool->count; i++) tg_pooled_run_deinit(&pool->runs[i]);
    free(pool->runs);
    tg_roster_deinit(&pool->roster);
    tg_manifest_deinit(&pool->manifest);
    tg_warnings_deinit(&pool->warnings);
    tg_warnings_deinit(&pool->notes);
}

typedef struct {
    void (*on_record)(void *user, const tg_record *record);
    void *user;
    int64_t run_index, records_left, first_id, next_id;
    uint64_t fingerprint;
    tg_period measured;
} reading;

static void widen(tg_period *all, tg_period more) {
    *all = all->to_us ? (tg_period){tg_min(all->from_us, more.from_us), tg_max(all->to_us, more.to_us)} : more;
}

static void pass_on(void *user, const tg_record *stored) {
    reading *self = user;
    if (self->records_left-- <= 0) return;
    tg_record record = *stored;
    record.run_index = self->run_index;
    record.id = tg_min(self->first_id + stored->id, INT64_MAX / 2);
    self->next_id = tg_max(self->next_id, record.id + 1);
    self->fingerprint = tg_mix(self->fingerprint + (uint64_t)stored->start_us) + (uint64_t)stored->e2e_ns;
    if (!stored->warmup && stored->start_us >= 0) widen(&self->measured, tg_period_of(stored));
    self->on_record(self->user, &record);
}

static void take_stock(tg_run_pool *pool, tg_pooled_run *run, const tg_record_visit *visit, uint64_t fingerprint) {
    run->records = visit->count;
    run->fingerprint = fingerprint;
    if (visit->cut_short && !run->manifest.is_log) {
        tg_warnings_add(&pool->notes, "cut_record", "the last record in %s is incomplete and is left out", run->path);
        if (run->manifest.state == TG_RUN_COMPLETE) run->manifest.state = TG_RUN_ABORTED;
        if (pool->manifest.state == TG_RUN_COMPLETE) pool->manifest.state = TG_RUN_ABORTED;
    }
    const tg_pooled_run *twin = pool->runs;
    while (twin->fingerprint != fingerprint) twin++;
    if (twin < run && run->records)
        tg_warnings_add(&pool->warnings, "copied_run",
                        "%s holds the same records as %s, so they count twice and verdicts look surer than they "
                        "are. Name only one of them.",
                        run->path, twin->path);
}

bool tg_run_pool_read(tg_run_pool *pool, void (*on_record)(void *user, const tg_record *record), void *user,
                      tg_error *err) {
    reading self = {.on_record = on_record, .user = user};
    bool is_first_reading = pool->runs[0].records < 0;
    for (tg_pooled_run *run = pool->runs; run < pool->runs + pool->count; run++, self.run_index++) {
        if (run == pool->runs || run->plan < 0 || run->plan != run[-1].plan) self.first_id = self.next_id;
        self.measured = (tg_period){0};
        self.records_left = run->records < 0 ? INT64_MAX : run->records;
        self.fingerprint = 0;
        tg_record_visit visit = {.on_record = pass_on, .user = &self};
        if (!tg_folder_read_records(run->path, &visit, err)) return false;
        run->measured = self.measured;
        if (is_first_reading) take_stock(pool, run, &visit, self.fingerprint);
    }
    if (is_first_reading) tg_roster_conclude(pool);
    return true;
}
