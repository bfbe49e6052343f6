/* A job's shard and start: tg_bench_job_place, tg_bench_job_deal and tg_bench_job_announce. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/units.h"
#include "cli/bench_job.h"
#include "cli/output.h"
#include "load/share.h"

static void name_folders(tg_bench_job *job) {
    if (job->settings->out) {
        tg_buf_add_str(&job->shards_folder, job->settings->out);
    } else {
        time_t start = (time_t)(job->run.manifest.start_at_us / (TG_SECOND / TG_US));
        struct tm utc;
        char name[48];
        strftime(name, sizeof name, "runs/%Y%m%d-%H%M%SZ-shards", gmtime_r(&start, &utc));
        tg_buf_add_str(&job->shards_folder, name);
    }
    const char *parent = tg_buf_str(&job->shards_folder);
    tg_buf_printf(&job->own_folder, "%s%s" TG_SHARD_FOLDER_PREFIX "%lld", parent,
                  tg_slice_ends(tg_slice_of(parent), TG_LIT("/")) ? "" : "/", (long long)job->run.manifest.shard.index);
    job->plan.out = tg_buf_str(&job->own_folder);
}

bool tg_bench_job_place(tg_bench_job *job, tg_error *err) {
    const tg_bench_settings *settings = job->settings;
    const tg_shard_settings *given = &settings->sharding;
    tg_manifest *manifest = &job->run.manifest;
    if (given->start_at && !tg_start_parse(given->start_at, &manifest->start_at_us, err)) return false;
    if (given->shard && !tg_shard_parse(given->shard, &manifest->shard, err)) return false;
    if (settings->dry_run) return true;
    if (given->shard) {
        if (!given->start_at)
            return tg_fail(err, TG_ERR_USAGE, "give every shard the same one, worked out once as $(($(date +%s) + 30))",
                           "--shard needs --start-at, by which the shards begin together and agree on their prompts");
        name_folders(job);
        if (!tg_folder_check_parent(job->shards_folder.ptr, err)) return false;
    }
    return !job->plan.out || tg_folder_check_free(job->plan.out, err);
}

static bool check_enough(int64_t count, const char *flag, const char *things, tg_shard shard, tg_error *err) {
    if (count < 0 || count >= shard.count) return true;
    tg_error_set(err, TG_ERR_USAGE, NULL, "--shard: the plan has fewer %s (%lld) than shards (%lld)", things,
                 (long long)count, (long long)shard.count);
    tg_error_advise(err, "raise %s, which is for all shards together, or use fewer shards", flag);
    return false;
}

static bool take_digest(tg_bench_job *job, tg_error *err) {
    const char *extra_body = job->settings->endpoint.extra_body;
    char *without_keys = extra_body ? tg_conceal_body(extra_body) : NULL;
    job->content_digest = tg_mix_text(0, tg_slice_of(without_keys));
    free(without_keys);
    return tg_workload_digest(&job->plan.workload, &job->content_digest, err);
}

bool tg_bench_job_deal(tg_bench_job *job, tg_error *err) {
    const tg_manifest *manifest = &job->run.manifest;
    tg_bench_plan *plan = &job->plan;
    tg_shard shard = manifest->shard;
    if (!shard.count) return true;
    /* The start is what the shards of one run share, and two runs do not. */
    if (job->settings->workload.salt < 0) plan->workload.salt = tg_salt_from(tg_mix((uint64_t)manifest->start_at_us));
    /* One look at the server is enough. */
    if (shard.index) plan->metrics = NULL;
    int64_t slots = tg_load_slots(&plan->load), samples;
    plan->share = plan->load;
    return check_enough(slots ? slots : TG_UNKNOWN, "--concurrency", "requests at once", shard, err) &&
           tg_share_take(&plan->share, shard, &plan->workload, 0, &samples, err) &&
           check_enough(samples, "--requests",
                        tg_workload_has_conversations(&plan->workload) ? "conversations" : "requests", shard, err) &&
           take_digest(job, err);
}

static void announce_share(const tg_bench_job *job) {
    const tg_load *whole = &job->plan.load, *share = &job->plan.share;
    tg_buf text = {0};
    if (whole->requests >= 0)
        tg_buf_printf(&text, "%s of the plan's %s requests", tg_show_count(share->requests).text,
                      tg_show_count(whole->requests).text);
    else
        tg_buf_printf(&text, "%s of the plan's load", tg_show_percent(tg_share_fraction(share)).text);
    if (tg_load_slots(whole)) tg_buf_printf(&text, ", up to %s at once", tg_show_count(tg_load_own_slots(share)).text);
    tg_output_remark("note", "shard %lld/%lld has %s", (long long)share->shard.index, (long long)share->shard.count,
                     tg_buf_str(&text));
    tg_buf_deinit(&text);
    if (job->run.manifest.rules.count && job->settings->load.requests < 0 && whole->duration_ns < 0 && !whole->trace)
        tg_output_remark("note",
                         "shards cannot stop together at a verdict, so that count is fixed; --requests sets it");
}

static tg_shown show_wait(int64_t ns) {
    long long seconds = ns / TG_SECOND, minutes = seconds / 60, hours = minutes / 60;
    tg_shown shown = tg_show_ms(tg_ns_to_ms(ns));
    if (hours >= 48)
        snprintf(shown.text, sizeof shown.text, "%d days", (int)(hours / 24));
    else if (minutes >= 2)
        snprintf(shown.text, sizeof shown.text, "%d h %d min", (int)hours, (int)(minutes % 60));
    return shown;
}

void tg_bench_job_announce(const tg_bench_job *job) {
    const tg_manifest *manifest = &job->run.manifest;
    if (manifest->shard.count) announce_share(job);
    if (manifest->start_at_us < 0) return;
    int64_t ahead_ns = manifest->start_at_us * TG_US - tg_wall_ns();
    tg_output_remark("note", ahead_ns > 0 ? "the start is at %s, in %s" : "the start at %s passed %s ago",
                     tg_show_time(manifest->start_at_us).text, show_wait(llabs(ahead_ns)).text);
}
