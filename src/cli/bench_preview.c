/* A plan's size before it runs: tg_bench_job_preview and tg_bench_job_check_size. */
#include <math.h>

#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/bench_job.h"
#include "cli/output.h"
#include "format/json_scan.h"
#include "llm/compose.h"
#include "report/terminal.h"

static const double large_plan_tokens = 2e6;
/* For a closed loop that ends by time, whose count depends on the server: a quick hosted model. */
static const double guessed_first_token_s = 0.3, guessed_token_s = 0.01;
enum { SAMPLES = 3, SHOWN_HEAD_BYTES = 400, SHOWN_TAIL_BYTES = 160 };

typedef struct {
    double requests, warmup, input_tokens, output_tokens, cost;
    double guessed_request_s; /* NaN unless the count rests on it */
} plan_size;

static void add_requests(const tg_bench_plan *plan, double count, tg_workload_size each, plan_size *size) {
    if (!plan->endpoint->dialect->generates) each.mean_output = 0;
    size->input_tokens += count * each.mean_input;
    size->output_tokens += count * each.mean_output;
    if (!plan->spend) return;
    const tg_price *price = &plan->spend->price;
    double for_one = tg_price_of(price, (tg_usage){0});
    tg_usage tokens = {.input = llround(count * each.mean_input), .output = llround(count * each.mean_output)};
    size->cost += tg_price_of(price, tokens) + (count - 1) * for_one;
}

static plan_size measure(const tg_bench_job *job) {
    const tg_bench_plan *plan = &job->plan;
    tg_workload_size each = tg_workload_measure(&plan->workload);
    tg_workload made_up = tg_workload_for_warmup(&plan->workload);
    double request_s = guessed_first_token_s + guessed_token_s * each.mean_output;
    plan_size size = {
        .requests = job->count_requests ? job->count_requests(job->count_user, request_s)
                                        : tg_load_expected_requests(&plan->load, request_s),
        .warmup = (double)(plan->warmup + plan->most_probes + (plan->cold_start.command ? plan->cold_start.trials : 0)),
        .cost = plan->spend ? 0 : NAN};
    bool is_guess = !tg_load_is_open(&plan->load) && size.requests != (double)plan->load.requests;
    size.guessed_request_s = is_guess ? request_s : NAN;
    add_requests(plan, size.requests, each, &size);
    add_requests(plan, size.warmup, tg_workload_measure(&made_up), &size);
    return size;
}

static tg_shown whole(double number) { return tg_show_count(llround(fmin(number, 9e18))); }

static void describe_size(const tg_bench_job *job, plan_size size, tg_buf *out) {
    tg_buf_printf(out, "%s%s requests", job->run.manifest.until_decided ? "up to " : "", whole(size.requests).text);
    if (!isnan(size.guessed_request_s))
        tg_buf_printf(out, " (if each takes %s)", tg_show_ms(1e3 * size.guessed_request_s).text);
    if (size.warmup > 0) tg_buf_printf(out, " after %s to warm up", whole(size.warmup).text);
    tg_buf_printf(out, ", with about %s input tokens and up to %s output tokens", whole(size.input_tokens).text,
                  whole(size.output_tokens).text);
    if (isnan(size.cost)) return;
    tg_buf_add_str(out, ", which cost about ");
    tg_add_cost(size.cost, out);
    tg_buf_add_str(out, " without cache hits");
}

bool tg_bench_job_may_be_billed(const tg_bench_job *job) {
    const tg_endpoint *endpoint = &job->endpoint;
    bool has_key = endpoint->key_state == TG_KEY_SENT || endpoint->key_state == TG_KEY_IN_HEADER;
    return has_key && tg_host_is_public(endpoint->origin.url.host);
}

bool tg_bench_job_check_size(const tg_bench_job *job, tg_error *err) {
    const tg_endpoint *endpoint = &job->endpoint;
    if (job->settings->yes || !isnan(job->settings->max_cost) || !tg_bench_job_may_be_billed(job)) return true;
    plan_size size = measure(job);
    if (size.input_tokens + size.output_tokens <= large_plan_tokens) return true;
    tg_buf text = {0};
    describe_size(job, size, &text);
    tg_error_set(err, TG_ERR_USAGE,
                 "add --yes to go ahead, or bound it with --price and --max-cost; --dry-run shows the requests",
                 "this plan is above two million tokens, and %s may bill for them: %s", endpoint->origin.url.host,
                 tg_buf_str(&text));
    tg_buf_deinit(&text);
    return false;
}

static bool write_body(const tg_bench_job *job, int64_t number, int64_t count, tg_buf *out, tg_error *err) {
    tg_work work = {0};
    tg_body scratch = {0};
    tg_buf body = {0};
    bool made = tg_workload_make(&job->plan.workload, number, number * 2 >= count, &work, err);
    if (made) tg_compose(&job->endpoint, &work.request, &scratch, &body);
    out->len = 0;
    (tg_json_valid(tg_buf_slice(&body)) ? tg_secret_add_redacted_json : tg_secret_add_redacted)(out,
                                                                                                tg_buf_slice(&body));
    tg_buf_deinit(&body);
    tg_body_deinit(&scratch);
    tg_work_deinit(&work);
    return made;
}

static void show_body(const tg_endpoint *endpoint, tg_slice body, tg_buf *out) {
    tg_buf_add_str(out, "POST ");
    tg_text_add_printable(out, tg_buf_slice(&endpoint->shown_url));
    tg_buf_add_char(out, '\n');
    if (body.len > (size_t)2 * SHOWN_HEAD_BYTES) {
        tg_text_add_printable(out, tg_slice_first(body, SHOWN_HEAD_BYTES));
        tg_buf_printf(out, " [%s more bytes] ",
                      tg_show_count((int64_t)body.len - SHOWN_HEAD_BYTES - SHOWN_TAIL_BYTES).text);
        body = tg_slice_after(body, body.len - SHOWN_TAIL_BYTES);
    }
    tg_text_add_printable(out, body);
    tg_buf_add_str(out, "\n\n");
}

static void put_body(tg_writer *writer, tg_slice body) {
    if (tg_json_valid(body))
        tg_put_raw(writer, NULL, body);
    else
        tg_put_slice(writer, NULL, body);
}

static void put_size(tg_writer *writer, const tg_bench_job *job, plan_size size) {
    tg_put_object(writer, NULL);
    tg_put_bool(writer, "dry_run", true);
    tg_put_slice(writer, "url", tg_buf_slice(&job->endpoint.shown_url));
    tg_put_text(writer, "api", job->endpoint.dialect->name);
    tg_put_number(writer, "requests", size.requests);
    tg_put_number(writer, "warmup", size.warmup);
    tg_put_bool(writer, "until_decided", job->run.manifest.until_decided);
    tg_put_number(writer, "guessed_request_s", size.guessed_request_s);
    tg_put_object(writer, "tokens");
    tg_put_number(writer, "input", round(size.input_tokens));
    tg_put_number(writer, "output", round(size.output_tokens));
    tg_put_object_end(writer);
    if (isnan(size.cost)) {
        tg_put_null(writer, "cost");
        return;
    }
    tg_put_object(writer, "cost");
    tg_put_number(writer, "total", size.cost);
    tg_put_object_end(writer);
}

bool tg_bench_job_preview(tg_bench_job *job, tg_buf *out, tg_error *err) {
    if (!job->endpoint.target.model) job->endpoint.target.model = "(the server's only model)";
    plan_size size = measure(job);
    int64_t count = llround(fmin(size.requests, SAMPLES));
    if (job->plan.load.samples >= 0) count = tg_min(count, job->plan.load.samples);
    bool json = job->settings->judging.json, made = true;
    tg_writer writer = {.out = out, .indented_levels = 2};
    if (json) put_size(&writer, job, size);
    if (json) tg_put_array(&writer, "samples");
    tg_buf text = {0};
    for (int64_t number = 0; made && number < count; number++) {
        made = write_body(job, number, count, &text, err);
        if (json)
            put_body(&writer, tg_buf_slice(&text));
        else
            show_body(&job->endpoint, tg_buf_slice(&text), out);
    }
    if (json) {
        tg_put_array_end(&writer);
        tg_put_object_end(&writer);
        tg_buf_add_char(out, '\n');
    } else {
        text.len = 0;
        tg_buf_add_str(&text, "Nothing was sent. The plan is ");
        describe_size(job, size, &text);
        tg_buf_add_char(&text, '.');
        tg_add_folded(tg_buf_slice(&text), 0, out);
    }
    tg_buf_deinit(&text);
    return made;
}

tg_exit tg_bench_job_show_preview(tg_bench_job *job, tg_error *err) {
    tg_buf text = {0};
    bool made = tg_bench_job_preview(job, &text, err);
    if (made) tg_output_result(&text);
    tg_buf_deinit(&text);
    return made ? TG_EXIT_OK : tg_exit_for(err);
}
