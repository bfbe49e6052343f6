#include "cli/compare_live.h"

#include <math.h>
#include <stdlib.h>

#include "base/signals.h"
#include "cli/output.h"
#include "format/json_members.h"
#include "load/interleave.h"

static const char *const side_keys[TG_SIDES] = {"a", "b"};

static bool blame(size_t side, tg_error *err) {
    tg_error_locate(err, "%s", tg_side_letter(side));
    return false;
}

static bool check_flags(const tg_bench_settings *shared, tg_error *err) {
    static const char instead[] = "run bench on each side, and compare the folders";
    if (shared->load.cold_start.command)
        return tg_fail(err, TG_ERR_USAGE, instead, "--cold-start restarts one server, and there are two sides");
    if (shared->workload.cache == TG_CACHE_BOTH)
        return tg_fail(err, TG_ERR_USAGE, "compare once with cold and once with warm",
                       "--cache both would blend two workloads");
    return !shared->out || shared->dry_run || tg_folder_check_free(shared->out, err);
}

/* A comparison has no verdict to stop at, so it sends what a run with rules and without an early stop would. */
static void fix_count(tg_bench_job *job) {
    tg_manifest *manifest = &job->run.manifest;
    if (!manifest->until_decided) return;
    double confidence = manifest->confidence;
    manifest->confidence = 0;
    job->plan.load.requests = TG_UNKNOWN;
    tg_bench_settle_count(&job->plan, manifest);
    manifest->confidence = confidence;
}

bool tg_live_comparison_init(tg_live_comparison *live, const tg_compare_settings *given, const tg_arguments *arguments,
                             tg_error *err) {
    *live = (tg_live_comparison){.folder = given->bench.out ? tg_strdup(given->bench.out) : tg_folder_new_path()};
    if (!tg_sides_init(live->settings, given, err) || !check_flags(&given->bench, err)) return false;
    live->settings[TG_B].shared_workload = &live->jobs[TG_A].plan.workload;
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_bench_job *job = &live->jobs[side];
        live->run_folders[side] = tg_path_in(live->folder, side_keys[side]);
        live->settings[side].out = live->run_folders[side].text;
        if (!tg_bench_job_init(job, &live->settings[side], arguments, err)) return side == TG_B && blame(side, err);
        job->command_name = "compare";
        fix_count(job);
    }
    live->jobs[TG_B].spend.shared = &live->jobs[TG_A].spend;
    if (live->settings[TG_B].workload.salt >= 0)
        live->jobs[TG_B].plan.workload.salt = (uint64_t)live->settings[TG_B].workload.salt;
    return true;
}

void tg_live_comparison_deinit(tg_live_comparison *live) {
    for (size_t side = TG_SIDES; side-- > 0;)
        if (live->jobs[side].settings) tg_bench_job_deinit(&live->jobs[side]);
    tg_sides_deinit(live->settings);
    free(live->folder);
}

static bool share_origin(const tg_live_comparison *live) {
    return tg_is_one_origin(&live->jobs[TG_A].endpoint.origin.url, &live->jobs[TG_B].endpoint.origin.url);
}

static bool share_model(const tg_live_comparison *live) {
    return share_origin(live) && tg_slice_eq(tg_slice_of(live->jobs[TG_A].endpoint.target.model),
                                             tg_slice_of(live->jobs[TG_B].endpoint.target.model));
}

static bool follows_schedule(const tg_load *load) { return load->trace || tg_stages_are_timed(tg_load_levels(load)); }

/* Turns empty the server's queue, which would hide an overload, so arrivals go to both at once wherever they can. */
static bool goes_side_by_side(const tg_live_comparison *live) {
    const tg_load *load = &live->jobs[TG_A].plan.load;
    return follows_schedule(load) || (tg_load_is_open(load) && !share_origin(live));
}

/* With one model on one server, the side that goes second would find its prompt in the prefix cache. */
static bool keep_sides_apart(tg_live_comparison *live, tg_error *err) {
    const tg_workload *a = &live->jobs[TG_A].plan.workload;
    tg_workload *b = &live->jobs[TG_B].plan.workload;
    if (!share_model(live)) return true;
    if (goes_side_by_side(live))
        return tg_fail(
            err, TG_ERR_USAGE, "use a steady --rate or --concurrency, or run bench twice and compare the folders",
            "a trace or stages go to both sides at once, and on one server and model they would wait for each other");
    if (a->salt == b->salt) b->salt = a->salt ^ 1;
    if (a->dataset)
        tg_output_remark("note", "both sides are one server and model, so the second to send a prompt may find it "
                                 "cached; each goes second half of the time");
    else if (!a->prompt)
        tg_output_remark("note", "both sides are one server and model, so B's prompts have A's lengths and other "
                                 "words, which no cache holds");
    return true;
}

/* `object` is the member of a plan that holds the key, or NULL for the plan itself. */
static void put_sum(tg_writer *writer, const tg_buf plans[TG_SIDES], const char *object, const char *key) {
    double sum = 0;
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_slice plan = tg_buf_slice(&plans[side]);
        sum += tg_json_number_at(object ? tg_json_at(plan, object) : plan, key);
    }
    tg_put_number(writer, key, sum);
}

static void join_json_previews(const tg_buf plans[TG_SIDES], tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 1};
    tg_put_object(&writer, NULL);
    tg_put_bool(&writer, "dry_run", true);
    put_sum(&writer, plans, NULL, "requests");
    tg_put_object(&writer, "tokens");
    put_sum(&writer, plans, "tokens", "input");
    put_sum(&writer, plans, "tokens", "output");
    tg_put_object_end(&writer);
    tg_put_object(&writer, "cost");
    put_sum(&writer, plans, "cost", "total");
    tg_put_object_end(&writer);
    for (size_t side = 0; side < TG_SIDES; side++)
        tg_put_raw(&writer, side_keys[side], tg_slice_trim(tg_buf_slice(&plans[side])));
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

bool tg_live_comparison_preview(tg_live_comparison *live, tg_buf *out, tg_error *err) {
    tg_buf plans[TG_SIDES] = {{0}};
    bool made = keep_sides_apart(live, err);
    for (size_t side = 0; made && side < TG_SIDES; side++)
        made = tg_bench_job_preview(&live->jobs[side], &plans[side], err);
    if (made && live->settings[TG_A].judging.json)
        join_json_previews(plans, out);
    else if (made)
        tg_buf_printf(out, "Side A\n\n%s\nSide B\n\n%s", tg_buf_str(&plans[TG_A]), tg_buf_str(&plans[TG_B]));
    for (size_t side = 0; side < TG_SIDES; side++) tg_buf_deinit(&plans[side]);
    return made;
}

/* With the other side's warm-up, which the size check does not know of. */
static double count_for_both(const void *user, double request_s) {
    const tg_bench_plan *plan = user;
    return TG_SIDES * tg_load_expected_requests(&plan->load, request_s) + (double)plan->warmup;
}

/* Nothing is asked of either server before the size of the whole is agreed. */
static bool find_endpoints(tg_live_comparison *live, tg_error *err) {
    tg_bench_job *jobs = live->jobs;
    if (tg_bench_job_may_be_billed(&jobs[TG_B])) {
        jobs[TG_A].count_requests = count_for_both;
        jobs[TG_A].count_user = &jobs[TG_A].plan;
    }
    if (!tg_bench_job_check_size(&jobs[TG_A], err) || !tg_bench_job_check_size(&jobs[TG_B], err)) return false;
    for (size_t side = 0; side < TG_SIDES; side++)
        if (!tg_bench_job_find_endpoint(&jobs[side], err)) return blame(side, err);
    return true;
}

static void describe(tg_live_comparison *live) {
    const int pair_bits = 48; /* Any JSON reader keeps that many. */
    int64_t pair = (int64_t)(tg_random_entropy() >> (64 - pair_bits));
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_bench_job_describe(&live->jobs[side]);
        tg_writer writer = {
            .out = &live->jobs[side].run.manifest.description, .indented_levels = 1, .depth = 1, .needs_comma = true};
        tg_put_object(&writer, TG_INTERLEAVED_MEMBER);
        tg_put_int(&writer, "pair", pair);
        tg_put_text(&writer, "side", side_keys[side]);
        tg_put_text(&writer, "order", goes_side_by_side(live) ? "side_by_side" : "turns");
        tg_put_object_end(&writer);
    }
}

bool tg_live_comparison_run(tg_live_comparison *live, tg_error *err) {
    tg_bench_job *a = &live->jobs[TG_A], *b = &live->jobs[TG_B];
    if (!find_endpoints(live, err) || !keep_sides_apart(live, err)) return false;
    describe(live);
    tg_interleave_run(&(tg_interleaving){{&a->plan, &b->plan}, {&a->run, &b->run}, goes_side_by_side(live)}, err);
    bool both_measured = true;
    for (size_t side = 0; side < TG_SIDES; side++) {
        const tg_run *run = &live->jobs[side].run;
        tg_run_store(run, err);
        both_measured &= run->analysis.tally.total && run->manifest.state != TG_RUN_NOT_STARTED;
    }
    if (!both_measured && !err->kind && !tg_interrupted())
        tg_error_set(err, TG_ERR_RUN, "raise --requests or --duration", "a side sent no request that was measured");
    return both_measured;
}
