#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/bench_job.h"
#include "cli/commands.h"
#include "cli/demo_gateway.h"
#include "cli/demo_shop.h"
#include "cli/output.h"
#include "recommend/trial.h"
#include "report/terminal.h"
#include "sim/sim.h"

enum { MOST_FLAGS = 16 };

/* What stands between bench and the simulator. */
typedef enum { DIRECT, HEDGED /* a gateway, before two such servers */, RECOMMENDER } passage;

typedef struct {
    const char *name, *story;
    void (*set_up)(tg_sim_config *server);
    const char *flags[MOST_FLAGS]; /* of bench, beside the URL */
    passage through;
} chapter;

static void healthy(tg_sim_config *server) {
    server->engine.ttft_ns = 60 * TG_MS;
    server->engine.itl_ns = 4 * TG_MS;
    server->engine.jitter = 0.2;
}

static void stalling(tg_sim_config *server) {
    healthy(server);
    server->faults.stall_rate = 0.04;
    server->faults.stall_ns = 700 * TG_MS;
}

static void crowded(tg_sim_config *server) {
    healthy(server);
    server->engine.slots = 16;
    server->hide_timing = true;
}

static void caching(tg_sim_config *server) {
    healthy(server);
    server->engine.prefill_ns = 50 * TG_MS;
    server->engine.prefix_cache_tokens = 1000000;
}

static void freezing(tg_sim_config *server) {
    server->engine.ttft_ns = 50 * TG_MS;
    server->faults.stall_rate = 0.05;
    server->faults.stall_ns = 2 * TG_SECOND;
}

static void hanging(tg_sim_config *server) {
    healthy(server);
    server->faults.stall_rate = 0.1;
    server->faults.stall_ns = 60 * TG_SECOND;
}

#define RANKING_LOAD(requests)                                                                                         \
    "--rate", "500", "--requests", requests, "--output-tokens", "1", "--slo", "e2e.p99<=150ms"
#define GATED_LOAD "--concurrency", "50", "--requests", "500", "--output-tokens", "20", "--slo", "e2e.p99<=300ms"

static const chapter chapters[] = {
    {"gate", "Do 99% of the replies end within 300 ms, with 50 users at once?", healthy, .flags = {GATED_LOAD}},
    {"tail", "Now one reply in 25 stalls. The mean hardly moves; watch p99.", stalling, .flags = {GATED_LOAD}},
    {"queue", "The same load on a smaller server. Which wait is to blame?", crowded,
     .flags = {"--concurrency", "50", "--requests", "200", "--output-tokens", "20", "--slo", "e2e.p99<=300ms"}},
    {"cache", "A long shared prompt: how much time and money does the prefix cache save?", caching,
     .flags = {"--concurrency", "50", "--requests", "200", "--output-tokens", "20", "--prefix-tokens", "4000",
               "--cache", "both", "--price", "in=3,cached=0.3,out=15"}},
    {"stall", "A ranker answers in 50 ms, but 5% of its calls stall for 2 s.", freezing,
     .flags = {RANKING_LOAD("400")}},
    {"hedge", "Two such servers behind the gateway, which races a call that is late.", freezing,
     .flags = {RANKING_LOAD("1500")}, .through = HEDGED},
    {"shop", "A shop has 300 ms to fill a slot, and one model call in ten hangs.", hanging,
     .flags = {"--api", "recommend", "--dataset", TG_DEMO_TASKS, "--concurrency", "50", "--requests", "600", "--slo",
               "e2e.p99<=300ms", "--slo", "llm_served_rate>=80%"},
     .through = RECOMMENDER},
};

static const char next_command[] = "tailgate bench --url http://127.0.0.1:8000/v1 --concurrency 10 --slo 'e2e.p95<=5s'";

typedef struct {
    bool json;
} demo_settings;

static const tg_option options[] = {
    {"json", TG_OPT_FLAG, offsetof(demo_settings, json), .help = "Print one JSON document in place of the reports"},
    {0},
};
static const tg_option_group groups[] = {{"Output", options, 0}, {0}};

static void write_command(const chapter *part, const char *url, tg_buf *out) {
    size_t line_at = out->len;
    tg_buf_printf(out, "$ tailgate bench --url %s", url);
    for (const char *const *flag = part->flags; *flag; flag += 2) {
        const char *quote = strpbrk(flag[1], "<>") ? "'" : "";
        if (out->len - line_at + strlen(flag[0]) + strlen(flag[1]) > 74) {
            tg_buf_add_str(out, " \\\n   ");
            line_at = out->len - 3;
        }
        tg_buf_printf(out, " %s %s%s%s", flag[0], quote, flag[1], quote);
    }
}

/* `before` is a command that comes first, with its line end, or is empty. */
static void introduce(const chapter *part, const char *before, const char *url) {
    tg_style style = tg_style_of(STDOUT_FILENO);
    tg_buf text = {0};
    tg_buf_printf(&text, "%s%s%td. %s%s\n\n%s", part == chapters ? "" : "\n\n", style.bold, part - chapters + 1,
                  part->story, style.plain, style.dim);
    tg_buf_add_str(&text, before);
    write_command(part, url, &text);
    tg_buf_printf(&text, "%s\n\n", style.plain);
    tg_output_result(&text);
}

/* `document` is NULL for the terminal. */
static void show(const tg_run *run, tg_writer *document) {
    if (document) {
        tg_buf text = {0};
        tg_summary_write(&run->analysis.summary, &text);
        tg_put_raw(document, "summary", tg_slice_trim(tg_buf_slice(&text)));
        tg_buf_deinit(&text);
    } else {
        tg_analysis_show(&run->analysis, false);
    }
}

static bool bench(const chapter *part, const char *url, const char *folder, tg_writer *document, tg_error *err) {
    const char *argv[MOST_FLAGS + 4] = {"--url", url, "--out", folder};
    int argc = 4;
    tg_path tasks = tg_path_in(folder, TG_DEMO_TASKS);
    for (const char *const *flag = part->flags; *flag; flag++)
        argv[argc++] = strcmp(*flag, TG_DEMO_TASKS) == 0 ? tasks.text : *flag;
    tg_bench_settings settings = {0};
    tg_arguments arguments;
    bool succeeded = tg_options_parse(tg_bench_groups, &settings, argc, (char *const *)argv, &arguments, err);
    if (succeeded) {
        tg_bench_job job;
        succeeded = tg_bench_job_init(&job, &settings, &arguments, err) && tg_bench_job_run(&job, err);
        if (succeeded) show(&job.run, document);
        if (job.run.folder.path) tg_folder_discard(&job.run.folder);
        tg_bench_job_deinit(&job);
    }
    tg_options_deinit(tg_bench_groups, &settings, &arguments);
    return succeeded;
}

static bool bench_hedged(const chapter *part, const tg_sim *sim, const tg_sim_config *server, const char *folder,
                         tg_writer *document, tg_error *err) {
    tg_demo_gateway demo;
    tg_buf text = {0};
    bool succeeded = tg_demo_gateway_start(&demo, sim, *server, folder, err);
    if (succeeded && !document) {
        tg_buf_printf(&text, "$ tailgate serve --upstream %s \\\n    --upstream %s --hedge %s\n", tg_sim_url(sim),
                      tg_sim_url(demo.twin), TG_DEMO_HEDGE);
        introduce(part, tg_buf_str(&text), tg_gateway_url(demo.gateway));
    }
    succeeded = succeeded && bench(part, tg_gateway_url(demo.gateway), folder, document, err);
    double extra_share = tg_demo_gateway_stop(&demo);
    if (document) {
        tg_put_number(document, "extra_call_share", extra_share);
    } else if (succeeded) {
        text.len = 0;
        tg_buf_printf(&text, "\nBy the gateway's log, that took %s extra calls.\n", tg_show_percent(extra_share).text);
        tg_output_result(&text);
    }
    tg_buf_deinit(&text);
    return succeeded;
}

static bool bench_shop(const chapter *part, const tg_sim *sim, const char *folder, tg_writer *document, tg_error *err) {
    static const char before[] = "$ tailgate index --items items.csv --events events.csv --out " TG_DEMO_INDEX "\n"
                                 "$ tailgate serve --config shop.yaml\n"
                                 "    # recommend: {index: " TG_DEMO_INDEX ", route: ranker, deadline: 300ms}\n";
    tg_path index = tg_path_in(folder, TG_DEMO_INDEX);
    tg_trial_order order = {.index_path = index.text, .url = tg_sim_url(sim)};
    tg_trial *shop = tg_demo_shop_write(folder, err) ? tg_trial_start(&order, err) : NULL;
    if (shop && !document) introduce(part, before, tg_trial_url(shop));
    bool succeeded = shop && bench(part, tg_trial_url(shop), folder, document, err);
    tg_trial_stop(shop);
    tg_demo_shop_remove(folder);
    return succeeded;
}

static bool tell(const chapter *part, const char *folder, tg_writer *document, tg_error *err) {
    tg_sim_config server = tg_sim_defaults();
    server.port = 0;
    part->set_up(&server);
    tg_sim *sim = tg_sim_start(&server, err);
    if (!sim) return false;
    if (document) {
        tg_put_object(document, NULL);
        tg_put_text(document, "name", part->name);
    } else if (part->through == DIRECT) {
        introduce(part, "", tg_sim_url(sim));
    }
    bool succeeded = part->through == HEDGED        ? bench_hedged(part, sim, &server, folder, document, err)
                     : part->through == RECOMMENDER ? bench_shop(part, sim, folder, document, err)
                                                    : bench(part, tg_sim_url(sim), folder, document, err);
    if (document) tg_put_object_end(document);
    tg_sim_stop(sim);
    return succeeded;
}

static bool tell_all(tg_writer *document, tg_error *err) {
    const char *temporary = getenv("TMPDIR");
    tg_path folder = tg_path_in(temporary && *temporary ? temporary : "/tmp", "tailgate-demo-XXXXXX");
    if (!mkdtemp(folder.text))
        return tg_fail(err, TG_ERR_RUN, "point TMPDIR at a folder that you can write to", "cannot make %s: %s",
                       folder.text, strerror(errno));
    bool succeeded = true;
    for (size_t i = 0; succeeded && i < TG_COUNT(chapters) && !tg_interrupted(); i++)
        succeeded = tell(&chapters[i], folder.text, document, err);
    rmdir(folder.text);
    return succeeded;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    (void)arguments;
    const demo_settings *settings = untyped;
    tg_catch_interrupts();
    tg_buf text = {0};
    tg_writer document = {.out = &text, .indented_levels = 2};
    tg_put_object(&document, NULL);
    tg_put_bool(&document, "simulated", true);
    tg_put_text(&document, "next", next_command);
    tg_put_array(&document, "chapters");
    bool succeeded = tell_all(settings->json ? &document : NULL, err);
    tg_put_array_end(&document);
    tg_put_object_end(&document);
    if (!settings->json) {
        text.len = 0;
        tg_buf_printf(
            &text, "\n\nAll of that was simulated. Next, point it at your own server (or at `tailgate sim`):\n\n  %s",
            next_command);
    }
    tg_buf_add_char(&text, '\n');
    if (succeeded) tg_output_result(&text);
    tg_buf_deinit(&text);
    return tg_interrupted() ? TG_EXIT_INTERRUPTED : succeeded ? TG_EXIT_OK : tg_exit_for(err);
}

const tg_command tg_demo_command = {
    .name = "demo",
    .summary = "See what Tailgate does, against a simulated model",
    .usage = "[flags]",
    .examples = "tailgate demo\n",
    .groups = groups,
    .settings_size = sizeof(demo_settings),
    .run = run,
};
