#include "load/load.h"

#include <math.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "load/share.h"

enum { FEWEST_BY_DEFAULT = 100, ROUNDS_BY_DEFAULT = 5, TRACE_WARMUP_CONCURRENCY = 4, MOST_OPENED_ON_A_GUESS = 2000 };

tg_load tg_load_closed(int64_t concurrency, int64_t requests, int64_t timeout_ns) {
    return (tg_load){.concurrency = tg_stages_steady((double)concurrency),
                     .requests = requests,
                     .duration_ns = TG_UNKNOWN,
                     .samples = TG_UNKNOWN,
                     .timeout_ns = timeout_ns,
                     .think_ns = TG_UNKNOWN};
}

tg_load tg_load_for_warmup(const tg_load *load, int64_t requests) {
    int64_t slots = (int64_t)tg_stages_opening(&load->concurrency);
    if (load->trace) slots = slots ? tg_min(slots, TRACE_WARMUP_CONCURRENCY) : TRACE_WARMUP_CONCURRENCY;
    tg_load warmup = tg_load_closed(tg_min(slots, requests), requests, load->timeout_ns);
    if (load->rate_per_s.count) {
        warmup.rate_per_s = tg_stages_steady(tg_stages_opening(&load->rate_per_s));
        warmup.arrival = TG_ARRIVAL_CONSTANT;
    }
    return warmup;
}

int64_t tg_load_default_requests(const tg_load *load) {
    return tg_max(FEWEST_BY_DEFAULT, llround(ROUNDS_BY_DEFAULT * tg_stages_peak(tg_load_levels(load))));
}

double tg_load_trace_rate_per_s(const tg_load *load) {
    const tg_trace_facts *facts = tg_trace_describe(load->trace);
    return (double)facts->rows * load->speed / fmax(tg_ns_to_s(facts->span_ns), 1e-3);
}

double tg_load_expected_requests(const tg_load *load, double request_s) {
    double requests = load->requests < 0 ? INFINITY : (double)load->requests;
    if (load->duration_ns < 0) return requests;
    if (load->trace) return fmin(requests, ceil(tg_load_trace_rate_per_s(load) * tg_ns_to_s(load->duration_ns)));
    double area = tg_stages_area(tg_load_levels(load), load->duration_ns);
    return fmin(requests,
                ceil(tg_load_is_open(load) ? area : area / (request_s + tg_ns_to_s(tg_max(0, load->think_ns)))));
}

int64_t tg_load_connections(const tg_load *load, double request_s) {
    int64_t count = tg_load_own_slots(load);
    if (tg_load_is_open(load)) {
        /* Little's law, and room for chance. No more than that: some servers spend a thread on each idle one. */
        double mean = request_s * (load->trace ? tg_load_trace_rate_per_s(load) : tg_stages_opening(&load->rate_per_s));
        mean *= tg_share_fraction(load);
        int64_t guess = (int64_t)fmin(mean + 2 * sqrt(mean) + 1, MOST_OPENED_ON_A_GUESS);
        count = count ? tg_min(count, guess) : guess;
    } else if (tg_stages_are_timed(&load->concurrency)) {
        count = tg_max(1, tg_shard_share(load->shard, (int64_t)load->concurrency.items[0].from));
    }
    return load->requests < 0 ? count : tg_min(count, load->requests);
}
